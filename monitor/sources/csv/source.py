from monitor.sources.base import Reader, SourceType
from monitor.sources.context import Head
from monitor.sources.csv.reader import read_table


class TableReader(Reader):
    suffixes = ".csv", ".tsv", ".xlsx"
    read = staticmethod(read_table)

    def recognises(self, head: Head) -> bool:
        return not head.is_json


CSV = SourceType("csv", "CSV or .xlsx", TableReader())
