import pandas as pd
import pytest

import ctsdask as cts


@pytest.mark.parametrize("classic", [False, True])
def test_a_test_is_stale_once_a_column_arrives_that_its_model_would_take(store, classic):
    def stale_after(column):
        samples = cts.open_cohort(store).indexes["sample"]
        cts.update_samples(store, pd.DataFrame({"sample": samples, column: ["a", "b"] * (len(samples) // 2)}))
        return [result["stale"] for result in cts.info(store)["results"]]

    def save():
        cts.save(cts.ewas(cts.open_cohort(store), phenotype="age", classic=classic), store, name="ewas")

    save()
    assert stale_after("colour") == [[]]
    arrived = [] if classic else ["the column 'Scan_Batch' has arrived, and may belong in the model"]
    assert stale_after("Scan_Batch") == [arrived]
    save()
    assert stale_after("flavour") == [[]]
