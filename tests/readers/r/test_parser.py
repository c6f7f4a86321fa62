import numpy as np
import pandas as pd
import pytest
import rdata

from ctsdask import InputError
from ctsdask.readers.r import read_r


@pytest.fixture
def table():
    words = pd.Series(["Zoë", "", None, "plain"] * 75, dtype=object)
    return pd.DataFrame({"word": words, "value": np.arange(300.0)}).set_axis(
        pd.Index([f"cg{row:08d}" for row in range(300)], dtype=object)
    )


@pytest.mark.parametrize("options", [{}, {"format_version": 2}, {"file_format": "ascii"}, {"encoding": "cp1252"}])
def test_long_vectors_of_text_read_as_they_were_written(table, options, tmp_path):
    rdata.write_rda(path := tmp_path / "file.rda", {"table": table, "after": np.ones((2, 2))}, **options)
    objects = read_r(path)
    pd.testing.assert_frame_equal(objects["table"], table.astype({"word": "str"}), check_index_type=False)
    assert objects["table"]["word"].fillna("NA").tolist()[:4] == ["Zoë", "", "NA", "plain"]
    assert objects["after"].shape == (2, 2)


@pytest.mark.parametrize("kept", [0.2, 0.5, 0.99])
def test_a_file_cut_among_its_labels_is_an_error(table, kept, tmp_path):
    rdata.write_rds(path := tmp_path / "file.rds", table, compression=None)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(InputError, match="truncated or corrupt"):
        read_r(path)


def test_labels_that_have_names_of_their_own_are_still_labels(tmp_path):
    """As ``sapply`` leaves them."""
    ids = [f"S{at}" for at in range(120)]
    made = rdata.conversion.convert_python_to_r_data({"id": np.array(ids)})
    named = rdata.conversion.convert_python_to_r_data(dict.fromkeys((f"{each}_Grn" for each in ids), 1)).object
    column = made.object.value[0]
    column.info.attributes, column.attributes = True, named.attributes
    rdata.unparser.unparse_file(tmp_path / "sheet.rds", made)
    assert read_r(tmp_path / "sheet.rds")["sheet"]["id"].tolist() == ids
