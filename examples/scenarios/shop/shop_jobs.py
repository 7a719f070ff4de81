"""The Python tasks of shop.yaml. Each may run twice, and so leaves the same result when it does."""

import csv
import os
import time
from pathlib import Path
from random import Random

import psycopg

DAY = os.environ["TASKER_DATE"]
FILE = Path(os.environ.get("TMPDIR", "/tmp"), f"tasker-example-orders-{os.environ['TASKER_RUN_ID']}.csv")
PRICES = {"kettle": 39, "teapot": 24, "mug": 9, "sencha": 12}


def extract_orders() -> None:
    chance = Random(DAY)
    with FILE.open("w", newline="") as file:
        for page in range(10):
            products = chance.choices(list(PRICES), k=chance.randrange(1000, 3000))
            csv.writer(file).writerows(
                [DAY, page * 10_000 + at, it, PRICES[it]] for at, it in enumerate(products)
            )
            print(f"Page {page + 1} of 10: {len(products)} orders")
            time.sleep(0.3)  # as a real source would


def load_orders() -> None:
    with psycopg.connect(os.environ["EXAMPLE_DWH_URL"]) as database, database.cursor() as cursor:
        cursor.execute("select pg_advisory_xact_lock(hashtext('tasker_example.orders'))")
        cursor.execute("delete from tasker_example.orders where day = %s", [DAY])
        with cursor.copy("copy tasker_example.orders from stdin (format csv)") as copy:
            copy.write(FILE.read_bytes())
        print(f"Loaded {cursor.rowcount} orders")
