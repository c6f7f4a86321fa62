import pytest

from ctsdask import InputError
from ctsdask.readers.annotation import read_annotation
from ctsdask.readers.variants import read_gwas, read_starts


@pytest.mark.parametrize(
    ("chromosome", "short", "long"),
    [
        ("chr2", "1500", "128061053"),
        ("2", "1,500", "128,061,053"),
        ("2,0", "1.500", "128.061.053"),
        ("2", "1 500", "128\u202f061\u202f053"),
        ("2.0", "1500.0", "128061053.0"),
        ("2", "1.5e3", "1,28061053E+08"),
    ],
)
def test_a_position_is_the_same_however_it_is_written(chromosome, short, long, tmp_path):
    rows = [f"cg0000000{at}\trs{at}\t{short}\t{chromosome}\t{place}" for at, place in enumerate([short, long])]
    (path := tmp_path / "table.tsv").write_text("\n".join(["cpg\tsnp\tentrez\tchr\tposition", *rows]), "utf-8")
    assert read_gwas(path)[0]["place"].tolist() == ["2:1500", "2:128061053"]
    for table in (read_annotation(path)[0], read_starts(path)[0]):
        assert table[["chromosome", "position"]].to_numpy().tolist() == [["2", 1500], ["2", 128061053]]
    assert table["gene"].tolist() == ["1500", "1500"]


def test_a_start_that_is_no_position_is_an_error(tmp_path):
    (path := tmp_path / "starts.csv").write_text("entrez,chr,tss\n7,1,100\n8,1,about 200\n")
    with pytest.raises(InputError, match="'about 200' is not a position"):
        read_starts(path)
