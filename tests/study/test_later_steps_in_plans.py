import ctsdask as cts


def test_regions_of_a_pooled_result_take_the_fractions_that_its_cohorts_were_tested_with(planned, capsys):
    plan = planned("a", "b")
    plan.write_text(
        f"""{plan.read_text()}
        [analyses.regions]
        of = "pooled-disease"
        annotation = "places.csv"
        fdr = 1.0
        [analyses.told]
        run = "regions"
        of = "pooled-disease"
        annotation = "places.csv"
        fdr = 1.0
        fractions = "fractions"
        """
    )
    rows = (f"{cpg},1,{300 * place + 1}\n" for place, cpg in enumerate(cts.simulate(600, 5).indexes["cpg"]))
    plan.with_name("places.csv").write_text("cpg,chromosome,position\n" + "".join(rows))
    study = cts.run_study(plan)
    assert "not adjusted for cell fractions" not in capsys.readouterr().err
    found, told = (study.result(name)["p"].values.tolist() for name in ("regions", "told"))
    assert found
    assert found == told
