import numpy as np
import pytest

from ctsdask import InputError
from ctsdask.readers import text_tables
from ctsdask.readers.effects import read_effects

LAYOUTS = {
    "ours": "cpg,estimate,se\ncg00000002,-0.5,0.25\ncg00000001,1.5,0.5\n",
    "limma": '"","logFC","AveExpr","t","B"\n"cg00000002",-0.5,0.4,-2,7\n"cg00000001",1.5,0.3,3,8\n',
    "write.table": "logFC t\ncg00000002 -0.5 -2\ncg00000001 1.5 3\n",
    "metal": "MarkerName\tAllele1\tEffect\tStdErr\tP-value\n"
    "cg00000002\ta\t-0.5\t0.25\t<1e-3\n"
    "cg00000001\ta\t1.5\t0.5\t1e-400\n",
    "semicolons": "Results of site A\n\nProbe ID;BETA;Std. Error\r\n"
    "CG00000002;-0,5;0,25\r\n;;\r\ncg00000001_BC11;1,5;0,5\r\n",
    "CpGassoc": "CPG.Labels,T.statistic,effect.size,std.error\ncg00000002,-2,-0.5,0.25\ncg00000001,3,1.5,0.5\n",
    "TOAST": '"",beta,beta_var,mu,effect_size\ncg00000002,-0.5,0.0625,0.4,-9\ncg00000001,1.5,0.25,0.4,9\n',
    "any name for the ids": '"",locus,estimate,se\n1,cg00000002,-0.5,0.25\n2,cg00000001,1.5,0.5\n',
    "totals and units": "cpg,estimate,se\n,-,-\ncg00000002,-0.5,0.25\ncg00000001,1.5,0.5\nTotal,1,0.75\n",
    "aligned": "  cpg         coef   se\n  cg00000002  -0.5   0.25\n  cg00000001   1.5   0.5\n",
    "joined": "cpg,estimate,se\ncg00000002,-0.5,0.25\ncpg,estimate,se\ncg00000001,1.5,0.5",
    "replicates": "cpg,estimate,se\ncg00000002,-0.5,0.25\ncg00000001_TC11,1,0.4\ncg00000001_TC12,2,0.6\n",
}


@pytest.fixture(params=["small", "large"])
def written(request, tmp_path, monkeypatch):
    """Large files come in several slabs."""
    if request.param == "large":
        monkeypatch.setattr(text_tables, "SLAB_BYTES", 1)

    def write(text):
        (tmp_path / "site.txt").write_text(text, newline="")
        return tmp_path / "site.txt"

    return write


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_effects(written, layout):
    effects = read_effects(written(LAYOUTS[layout]))
    assert list(effects.indexes["cpg"]) == ["cg00000001", "cg00000002"]
    np.testing.assert_allclose([effects["estimate"], effects["se"]], [[1.5, -0.5], [0.5, 0.25]])


def test_row_numbers_are_not_cpgs(written):
    effects = read_effects(written('"","cohort","estimate","se"\n"1","a",1,1\n"2","b",2,1\n'))
    assert effects["estimate"].to_series().to_dict() == {"a": 1, "b": 2}
    with pytest.raises(InputError, match="several rows and no keys"):
        read_effects(written('"","locus","estimate","se"\n"1","APOE",1,1\n"2","TP53",2,1\n'))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("cg00000001,1,0.5\ncg00000001,2,0.5", "several rows for cg00000001"),
        ("cg00000001,1,0.5\ncg00000002,high,0.5", "'high' in the column 'estimate'"),
        ("cg00000001,1,-0.5\ncg00000002,1,0.5", "negative in row 1"),
        ("cg00000001,1,0.5\ncg00000002,1,0.5\ncg00000003,1,5,0.5", "cells"),
        ("cg00000001,1,0.5\n,1,0.5", "row 2 has no"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(written, rows, message):
    with pytest.raises(InputError, match=message):
        read_effects(written(f"cpg,estimate,se\n{rows}\n"))


def test_a_large_table_is_read_in_silence(tmp_path, caplog):
    rows = "".join(f"cg{at:08d},0.25,0.125\n" for at in range(20_000))
    (path := tmp_path / "large.csv").write_text("cpg,estimate,se\n" + rows)
    assert read_effects(path)["estimate"].values.tolist() == [0.25] * 20_000
    assert not caplog.records
