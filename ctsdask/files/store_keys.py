"""Which of the files in a store's folder are the store's own. Only these are deleted, and no output replaces one."""

import re

FORMAT = 1

PARTIAL = ".partial"
"""Ends the name of whatever a killed run may leave beside a store's files."""

RESULT_ID = re.compile(r"(\d{8}T\d{12})-[0-9a-f]{8}")
"""When the result was begun, and a random part."""

CPG_TABLE = re.compile(r"cpgs-[0-9a-f]{16}\.parquet")
REVISION = re.compile(r"(\d{6})-[0-9a-f]{16}\.parquet")

_ARRAY = rf"(beta|cpg|sample|results/{RESULT_ID.pattern}/\w+)"
_FOLDERS = [_ARRAY, rf"{_ARRAY}/c(/\d+)*", "tables(/samples|/receipts)?", rf"results(/{RESULT_ID.pattern})?"]
_FILES = [
    rf"((tables|results|results/{RESULT_ID.pattern}|{_ARRAY})/)?zarr\.json",
    rf"{_ARRAY}/c(/\d+)+",
    rf"tables/{CPG_TABLE.pattern}",
    rf"tables/samples/{REVISION.pattern}",
    rf"tables/receipts/({REVISION.pattern}|{RESULT_ID.pattern})\.json",
    rf"results/{RESULT_ID.pattern}/table-[0-9a-f]{{16}}\.parquet",
    rf"(({'|'.join(_FOLDERS)})/)?\.ctsdask-\w+\.partial",
]

STORE_FOLDER = re.compile("|".join(_FOLDERS))
STORE_FILE = re.compile("|".join(_FILES))
