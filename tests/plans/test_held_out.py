from nnseg.datasets.inputs import open_references, open_scans
from nnseg.datasets.phantoms import write_cohort
from nnseg.datasets.table import read_table


def test_the_cases_of_a_test_site_are_listed_for_predict_and_evaluate_until_the_next_plan(plan, tmp_path):
    table = write_cohort(tmp_path / "data", count=12, seed=0, pixel_mm=6)
    rows = read_table(table).rows
    site = rows[-1]["site"]
    listed = plan(table, test_sites=[site]).project.folder / "tables/test_cases.csv"
    scans, references = open_scans(listed), open_references(listed)
    expected = {(row["case"], row["status"], "external") for row in rows if row["site"] == site}
    assert {(case.name, case.status, case.cohort) for case in references.cases} == expected
    assert len(scans.cases) == len(expected) and not scans.failures and not references.failures
    plan(table)
    assert not listed.exists()
