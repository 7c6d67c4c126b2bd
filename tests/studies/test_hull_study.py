import csv

import numpy as np
import pytest
from PIL import Image
from skimage.draw import disk
from skimage.morphology import convex_hull_object

from nnseg.cli.app import run
from nnseg.runtime.errors import NnsegError
from nnseg.studies.reading import read_design


@pytest.fixture
def file(tmp_path, plan):
    """Synthetic discs of 2 groups, with 4 subjects each and 2 pictures of each subject."""
    random, rows = np.random.default_rng(0), ["case,image,mask,patient,group"]
    for number in range(16):
        mask = np.zeros((32, 32), np.uint8)
        mask[disk(random.uniform(10, 22, 2), 7)] = 255
        picture = mask[..., None] // 4 + random.integers(0, 150, (32, 32, 3), np.uint8)
        Image.fromarray(picture).save(tmp_path / f"i{number}.png")
        Image.fromarray(mask).save(tmp_path / f"m{number}.png")
        rows.append(f"c{number},i{number}.png,m{number}.png,mouse {number // 2},group {number // 8}")
    (tmp_path / "cases.csv").write_text("\n".join(rows))
    assert run(["study", str(tmp_path / "study.toml"), "--example", "--paper", "glomeruli"]) == 0
    return tmp_path / "study.toml"


def edit(file, *pairs):
    text = file.read_text()
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new)
    file.write_text(text)


def rows_of(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def test_the_example_is_the_papers_design_and_a_dry_run_writes_nothing(file, capsys):
    assert run(["study", str(file), "-o", str(file.parent / "out"), "--dry-run"]) == 0
    said = " ".join(capsys.readouterr().out.split())
    assert "Split C: 4 picture(s) of 4 subject(s)" in said and "Test: 4 picture(s) of 2 subject(s)" in said
    assert "U-Net, UNet++, UNet 3+, TransUNet on each split, by the recipe 'covhuseg'" in said
    assert not (file.parent / "out").exists()


def test_a_section_that_the_hull_study_would_ignore_is_refused(file):
    edit(file, ("[hull]", "[radiomics]\n[hull]"))
    with pytest.raises(NnsegError, match="does not use radiomics"):
        read_design(file)


@pytest.mark.parametrize(("protocol", "network"), [("paper", "unet3+"), ("sound", "transunet")])
def test_the_tables_hold_the_dice_of_scikit_images_hull_and_a_rerun_trains_nothing(file, protocol, network):
    edit(file, ('"unet", "unet++", "unet3+", "transunet"', f'"{network}"'), ('"A", "B", "C", "D"', '"C"'))
    edit(file, ('protocol = "paper"', f'protocol = "{protocol}"'))
    out = file.parent / "out"
    command = ["study", str(file), "-o", str(out), "--steps", "3"]
    assert run(command) == 0
    means = rows_of(out / "scores" / "means.csv")
    assert [row["test_set"] for row in means] == ["normal", "noisy"]
    assert ("tuned" in means[0]) == (protocol == "sound")
    assert ("Flaws of this protocol" in (out / "report.html").read_text(encoding="utf-8")) == (protocol == "paper")
    for row in means:
        (folder,) = (out / "splits" / "C" / "predictions").glob(f"*-{row['test_set']}")
        scores = []
        for path in folder.glob("c*.png"):
            raw, true = (np.array(Image.open(each)) > 0 for each in (path, file.parent / f"m{path.name[1:]}"))
            scores.append(
                [2 * (each & true).sum() / (each.sum() + true.sum()) for each in (raw, convex_hull_object(raw))]
            )
        assert [float(row["without_hull"]), float(row["with_hull"])] == pytest.approx(np.mean(scores, axis=0))
        assert float(row["increase_ci_low"]) <= float(row["increase"]) <= float(row["increase_ci_high"])
    assert means[0]["without_hull"] != means[1]["without_hull"]
    made = {path: path.stat().st_mtime_ns for path in (out / "splits").rglob("*") if path.suffix == ".safetensors"}
    assert run(command) == 0
    assert made and made == {path: path.stat().st_mtime_ns for path in made}
    assert rows_of(out / "scores" / "means.csv") == means
