"""Make the catalog's tables of genes and of Gene Ontology sets from two Bioconductor packages.

    apt-get install r-bioc-org.hs.eg.db r-bioc-go.db
    python tools/import_genes.py [R's site-library]

Afterwards raise ``VERSION`` in ctsdask/catalog/genes.py, and put the dates that this prints into NOTICE.
"""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

DATA = Path(__file__).parents[1] / "ctsdask" / "catalog" / "data"
CHROMOSOMES = [*map(str, range(1, 23)), "X", "Y"]


def transcripts(database: sqlite3.Connection) -> pd.DataFrame:
    """The package has UCSC's places: a start counts from 0, and both ends are negative on the minus strand."""
    table = pd.read_sql(
        """select distinct cast(gene_id as integer) as entrez, seqname as chromosome, abs(start_location) + 1 as start,
        abs(end_location) as end, end_location > 0 as forward from chromosome_locations join genes using (_id)""",
        database,
    )
    table = table[table["chromosome"].isin(CHROMOSOMES)].astype({"forward": bool})
    return table.sort_values(["chromosome", "start", "end", "entrez"])


def genes(database: sqlite3.Connection, placed: pd.Series) -> pd.DataFrame:
    table = pd.read_sql(
        """select cast(gene_id as integer) as entrez, symbol, gene_type = 'protein-coding' as coding
        from genes join gene_info using (_id) join genetype using (_id) order by 1""",
        database,
    )
    aliases = pd.read_sql(
        "select cast(gene_id as integer) as entrez, alias_symbol as alias from alias join genes using (_id)", database
    ).drop_duplicates()
    # An earlier symbol is of use only if it can mean nothing else.
    names = aliases["alias"].str.upper()
    aliases = aliases[
        ~names.duplicated(keep=False) & ~names.isin(table["symbol"].str.upper()) & ~names.str.contains(" ")
    ]
    table = table[table["entrez"].isin(placed)].astype({"coding": bool})
    listed = aliases.sort_values("alias").groupby("entrez")["alias"].agg(" ".join)
    return table.assign(aliases=table["entrez"].map(listed).fillna(""))


def ontology(database: sqlite3.Connection, entrez: pd.Index) -> pd.DataFrame:
    """Each term with its genes and those of its descendants, as rows of the table of genes."""
    parts = " union ".join(f"select _id, go_id from go_{part}_all" for part in ("bp", "cc", "mf"))
    pairs = pd.read_sql(
        f"select cast(gene_id as integer) as entrez, go_id from ({parts}) join genes using (_id)", database
    )
    pairs = pairs.assign(genes=entrez.get_indexer(pairs["entrez"]).astype("int32")).query("genes >= 0")
    members = pairs.sort_values("genes").groupby("go_id")["genes"].agg(list)
    terms = pd.read_sql("select go_id, term, ontology from go.go_term where ontology != 'universal'", database)
    return terms.join(members, on="go_id", how="inner").sort_values("go_id")


def write(table: pd.DataFrame, name: str, *ascending: str) -> None:
    pq.write_table(
        pa.Table.from_pandas(table, preserve_index=False).replace_schema_metadata(),
        DATA / name,
        compression="zstd",
        compression_level=19,
        use_dictionary=False,
        column_encoding=dict.fromkeys(ascending, "DELTA_BINARY_PACKED") or None,
    )
    print(f"{name}: {len(table):,} rows, {(DATA / name).stat().st_size:,} bytes")


def main(library: Path) -> None:
    with closing(sqlite3.connect(library / "org.Hs.eg.db/extdata/org.Hs.eg.sqlite")) as database:
        database.execute("attach ? as go", [str(library / "GO.db/extdata/GO.sqlite")])
        print(*database.execute("select * from metadata where name like '%SOURCEDATE'"), sep="\n")
        places = transcripts(database)
        named = genes(database, places["entrez"])
        write(places, "transcripts.parquet", "start", "end")
        write(named, "genes.parquet", "entrez")
        write(ontology(database, pd.Index(named["entrez"])), "go.parquet", "genes.list.element")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "/usr/lib/R/site-library"))
