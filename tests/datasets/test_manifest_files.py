import unicodedata

import pytest
from made_up_folders import touch

from rfseg.data.cases import Case
from rfseg.data.dataset import open_dataset
from rfseg.data.description import Description, read_description
from rfseg.data.manifest import parse_spacing, write_manifest
from rfseg.errors import RfsegError

CLEAN = "image,label,patient,split,spacing\ni/é 1.png,m/1.png,007,train,0.5\ni/2.png,m/2.png,7,val,1.25\n"
SAVED = {
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac lines": CLEAN.replace("\n", "\r"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("0.5", "0,5").replace("1.25", "1,25"),
    "quoted decimal commas": CLEAN.replace("0.5", '"0,5"'),
    "tabs": CLEAN.replace(",", "\t"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "titles": CLEAN.replace(CLEAN.split()[0], "Image,MASK,Patient ID, Split ,Pixel size (mm)"),
    "title row": "Our scans, May,,,\n,,,,\n" + CLEAN,
    "empty rows and columns": CLEAN.replace("\n", ",,\n\n,,,,,,\n"),
    "spaces": CLEAN.replace(",", " , "),
    "backslashes": CLEAN.replace("/", "\\"),
    "split words": CLEAN.replace("train", "Training").replace("val", "VALIDATION"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "two files joined": CLEAN.replace("i/2", CLEAN.split()[0] + "\ni/2"),
}


def opened(root, text, name="list.csv"):
    (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return open_dataset(str(root / name))


@pytest.mark.parametrize("text", [CLEAN, *SAVED.values()], ids=["clean", *SAVED])
def test_a_manifest_reads_the_same_however_it_was_saved(tmp_path, text):
    found = opened(touch(tmp_path, "i/é 1.png"), text)
    assert found.problems == []
    assert found.cases == [
        Case("2", (tmp_path / "i/2.png",), (tmp_path / "m/2.png",), "7", "val", (1.25,)),
        Case("é 1", (tmp_path / "i/é 1.png",), (tmp_path / "m/1.png",), "007", "train", (0.5,)),
    ]


def test_every_bad_row_is_reported_with_its_line(tmp_path):
    rows = ["a,b,p,train,0,5", "c,,p,,", "d,e,,,", "f,g,p,holdout,", "h,i,p,,-1", "j,k,p,,", "j,l,p,,"]
    found = opened(tmp_path, "\n".join([CLEAN.split()[0], *rows]))
    expected = [
        "2: It has more cells",
        "3: The 'label'",
        "4: The 'patient'",
        "5: 'holdout'",
        "6: '-1'",
        "named 'j'",
    ]
    assert len(found.problems) == len(expected)
    assert all(text in str(problem) for text, problem in zip(expected, found.problems, strict=True))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.encode("cp1252"), "CSV UTF-8"),
        (CLEAN.encode("utf-16"), "CSV UTF-8"),
        (CLEAN.replace("patient", "patinet"), "none called 'patient'"),
        (CLEAN.replace("split", "data split"), "none called 'split'"),
        (CLEAN.replace("split", "label"), "several columns"),
        (CLEAN.replace("007", '"007'), "quotation mark"),
        ("a.png,b.png\n", "no header"),
        ("", "no header"),
        ("image,label\n", "no cases"),
    ],
)
def test_refusals_name_the_file(tmp_path, text, message):
    with pytest.raises(RfsegError, match=rf"list\.csv.*{message}"):
        opened(tmp_path, text)


@pytest.mark.parametrize(
    "text", ["0.5 0.5 2", "0,5 x 0,5 x 2 mm", "(0.5, 0.5, 2)", "0.5,0.5,2", "0.5\\0.5\\2"]
)
def test_spacing_for_each_axis(text):
    assert parse_spacing(text) == (0.5, 0.5, 2)


def test_names_are_unique_and_stay_in_their_folder(tmp_path):
    rows = ["a/x.png,m,1,", "b/X.png,m,2,", "c.png,m,3,../../up", "d.png,m,4,<script>"]
    found = opened(tmp_path, "\n".join(["image,label,patient,case", *rows]))
    assert [case.name for case in found.cases] == ["<script>", "_._.._up", "a_x", "b_X"]


def test_a_written_manifest_reads_back_and_holds_no_formula(tmp_path):
    images = (tmp_path / "=1+1.png", tmp_path / "t2, b.png")
    cases = [Case("=1+1", images, (tmp_path / "@m.png",), "-007", "test", (0.1 + 0.2, 2.0))]
    write_manifest(tmp_path / "out.csv", cases)
    assert open_dataset(tmp_path / "out.csv").cases == cases
    assert not any(cell[0] in "=+-@" for cell in (tmp_path / "out.csv").read_text().split("\n")[1].split(","))


def test_a_manifest_takes_the_description_that_names_it(tmp_path):
    (tmp_path / "study.yaml").write_text("datasets: [list.csv]\n")
    (tmp_path / "other.yaml").write_text("manifest: other.csv\nname: other\n")
    (tmp_path / "liver.yml").write_text("manifest: .\\list.csv\nname: liver\n")
    assert opened(tmp_path, CLEAN).name == "liver"
    assert len(open_dataset(tmp_path / "liver.yml").cases) == 2


YAML = "name: 010\nlabels:\n  1: no\n  2: é\npairs: [[1, 2]]\n"
YAML += "modality: mri\nfill_outlines: true\nslice_axis: 2\n"


@pytest.mark.parametrize(
    "saved",
    [
        YAML.encode(),
        YAML.replace("\n", "\r\n").encode("utf-8-sig"),
        YAML.encode("utf-16"),
        YAML.replace("mri", "MRI").replace("true", "Yes").replace("name", "Name").encode(),
        YAML.replace("  1:", "  0: []\n  '1':").encode(),
        f"---\n# ours\n{YAML}unscored:\npatient: null\n".encode(),
    ],
)
def test_a_description_reads_the_same_however_it_was_saved(tmp_path, saved):
    (tmp_path / "d.yaml").write_bytes(saved)
    assert read_description(tmp_path / "d.yaml") == Description(
        name="010", labels={1: "no", 2: "é"}, pairs=[(1, 2)], modality="mri", fill_outlines=True, slice_axis=2
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fill_outline: true", "Did you mean 'fill_outlines'"),
        ("files: {image: a, lable: b}", "Did you mean 'label'"),
        ("labels: {1: a, 1: b}", "'1' is given twice"),
        ("labels: {1: a, 01: b}", "value twice"),
        ("labels: {1: a, 2: a}", "'a' twice"),
        ("labels: {1: a}\npairs: [[1, 2]]", r"\[2\]"),
        ("modality: pet", "modality.*'mri'"),
        ("split: {train: [0, 5], test: [5, 9]}", "overlap"),
        ("labels:\n\t1: a", "line 2.*spaces"),
        ('patient: "(\\d+)"', "single quotes"),
        ("name: !!python/name:builtins.len", "not valid YAML"),
        ("- a", "not a description"),
    ],
)
def test_a_faulty_description_is_refused(tmp_path, text, message):
    (tmp_path / "d.yaml").write_text(text)
    with pytest.raises(RfsegError, match=rf"d\.yaml.*{message}"):
        read_description(tmp_path / "d.yaml")


def test_expressions_stay_text(tmp_path):
    (tmp_path / "d.yaml").write_text("name: $1+1\nlabels: {1: '@network_def'}")
    assert read_description(tmp_path / "d.yaml") == Description(name="$1+1", labels={1: "@network_def"})
