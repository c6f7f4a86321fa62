import json

import pandas as pd


def test_ingest_check_correct_and_check_again(truth, command, tmp_path):
    store, sheet = tmp_path / "c.zarr", tmp_path / "sheet.csv"
    truth.beta.to_pandas().to_csv(tmp_path / "beta.csv")
    assert "600 CpGs × 80 samples" in command("ingest", tmp_path / "beta.csv", "--to", store).stdout
    assert "Attach one: ctsdask samples" in command("check", store, "--strict", code=1).stdout

    pd.DataFrame({"Gender": [1, 2] * 40}, truth.sample.values).to_csv(sheet)
    assert "'sex'" in command("samples", store, sheet, "--sex-codes", "1=male,2=female").stdout
    assert "40" in command("info", store).stdout

    findings = json.loads(command("check", store, "--json", "--out", tmp_path / "checked.csv").stdout)
    assert [finding["status"] for finding in findings if finding["check"] == "sheet"] == ["ok"]
    assert pd.read_csv(tmp_path / "checked.csv")["missing"].tolist() == [0] * 80


def test_bad_input_is_one_error_and_no_store(command, tmp_path):
    (tmp_path / "1_Grn.idat").write_bytes(b"IDAT")
    for source, message in ((tmp_path, "sesame"), (tmp_path / "absent.csv", "There is no file")):
        printed = command("ingest", source, "--to", tmp_path / "c.zarr", code=1).stderr
        assert printed.startswith("error: ")
        assert message in printed
    assert not (tmp_path / "c.zarr").exists()
