import gc

# Loading the code, and then a large run, makes many small objects and no cycles. By default the collector
# would walk them again and again, for a tenth of the start and a quarter of an explanation.
gc.set_threshold(200_000)
