import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from made_up_folders import put_image, put_mask, put_pairs, save
from PIL import Image

from rfseg.data import decoded
from rfseg.data.dataset import open_dataset
from rfseg.data.survey import survey


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("decoded")
    monkeypatch.setenv("RFSEG_CACHE", str(folder))
    return folder


@pytest.fixture
def reads(monkeypatch):
    """The images that have been decoded."""
    names, read_pair = [], decoded.read_pair

    def counting(images, labels, **options):
        names.append(images[0].stem)
        return read_pair(images, labels, **options)

    monkeypatch.setattr(decoded, "read_pair", counting)
    return names


def surveyed(root, description=None, **options):
    if description:
        (root / "dataset.yaml").write_text(description)
    return survey(open_dataset(None, root), **options)


def test_each_case_is_decoded_once_and_then_mapped(tmp_path, reads):
    cold = surveyed(put_pairs(tmp_path, "abc"))
    warm = surveyed(tmp_path)
    case = pickle.loads(pickle.dumps(warm.cases[1]))
    assert cold == warm
    assert isinstance(case.image(), np.memmap)
    assert np.array_equal(case.image(), np.asarray(Image.open(tmp_path / "images/b.png"))[None])
    assert np.array_equal(case.label(), Image.open(tmp_path / "masks/b.png"))
    assert (case.label_counts, case.channels, case.geometry.shape) == ({1: 9}, 1, (10, 12))
    assert sorted(reads) == list("abc")


def test_a_changed_file_or_option_is_decoded_again(tmp_path, reads):
    before = surveyed(put_pairs(tmp_path, "abc"))
    put_mask(tmp_path / "masks/b.png", column=5)
    after = surveyed(tmp_path)
    assert reads[3:] == ["b"]
    assert [old.key == new.key for old, new in zip(before.cases, after.cases, strict=True)] == [
        True,
        False,
        True,
    ]
    ring = np.pad(np.pad(np.zeros((4, 6), np.uint8), 1, constant_values=1), 2)
    save(tmp_path / "masks/a.png", ring)
    assert surveyed(tmp_path).cases[0].label_counts == {1: 24}
    assert surveyed(tmp_path, "fill_outlines: true").cases[0].label_counts == {1: 48}


@pytest.mark.parametrize("ending", ["json", "image.npy", "label.npy"])
@pytest.mark.parametrize("harm", ["delete", "truncate", "alter"])
def test_a_damaged_entry_is_rebuilt(tmp_path, cache, ending, harm):
    before = surveyed(put_pairs(tmp_path, "a"))
    (file,) = cache.rglob(f"*.{ending}")
    whole = file.read_bytes()
    file.unlink()
    if harm != "delete":
        file.write_bytes(whole[:-9] if harm == "truncate" else whole[:-9] + b"\xfe" + whole[-8:])
    assert surveyed(tmp_path) == before
    assert file.read_bytes() == whole


def test_surveys_started_together_agree(tmp_path, cache):
    put_pairs(tmp_path, range(12))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(surveyed, [tmp_path] * 4))
    assert all(result == results[0] and not result.problems for result in results)
    assert sum(path.is_file() for path in cache.rglob("*")) == 3 * 12


def test_nothing_is_kept_unless_asked(tmp_path, cache):
    (case,) = surveyed(put_pairs(tmp_path, "a"), keep=False).cases
    assert not list(cache.iterdir())
    assert case.label().sum() == 9
    assert replace(surveyed(tmp_path).cases[0], entry=None) == case


@pytest.mark.parametrize(
    ("masks", "description", "labels", "read"),
    [
        ([[1], [255], [255], []], None, [255], [[255], [255], [255], []]),
        ([[1], [255], [255]], "labels: {1: a}", [1], [[1], [1], [1]]),
        ([[255], [255]], "labels: {1: a}", [255], [[255], [255]]),
        ([[1], [255]], "labels: {1: a, 255: b}", [1, 255], [[1], [255]]),
        ([[1], [2], [2]], None, [1, 2], [[1], [2], [2]]),
        ([[1, 255], [1]], None, [1, 255], [[1, 255], [1]]),
        ([[17, 53], [4]], None, [4, 17, 53], [[17, 53], [4]]),
        ([[1], [1]], "labels: {2: b, 1: a}", [1, 2], [[1], [1]]),
    ],
)
def test_label_values(tmp_path, masks, description, labels, read):
    for index, values in enumerate(masks):
        put_pairs(tmp_path, [index], values=values)
    found = surveyed(tmp_path, description)
    assert (found.problems, list(found.labels)) == ([], labels)
    assert [np.unique(case.label())[1:].tolist() for case in found.cases] == read
    assert [case.label_counts for case in found.cases] == [dict.fromkeys(values, 9) for values in read]


def test_slicer_segments_are_matched_by_name_across_files(tmp_path):
    for name, segments in {
        "a": ["liver", "spleen"],
        "b": ["liver", "spleen"],
        "c": ["Spleen", "liver"],
    }.items():
        pixels = np.zeros((4, 5, 6), np.uint8)
        sitk.WriteImage(sitk.GetImageFromArray(pixels + ord(name)), tmp_path / f"{name}.nrrd")
        liver = segments.index("liver") + 1
        pixels[0], pixels[1:3] = 3 - liver, liver
        mask = sitk.GetImageFromArray(pixels)
        for index, segment in enumerate(segments):
            for key, value in {
                "ID": f"S{index}",
                "Name": segment,
                "LabelValue": index + 1,
                "Layer": 0,
            }.items():
                mask.SetMetaData(f"Segment{index}_{key}", str(value))
        sitk.WriteImage(mask, tmp_path / f"{name}.seg.nrrd")
    found = surveyed(tmp_path)
    assert found.labels == {1: "liver", 2: "spleen"}
    assert [case.label_counts for case in found.cases] == [{1: 60, 2: 30}] * 3
    found = surveyed(tmp_path, "labels: {0: spleen, 5: liver}")
    assert [case.label_counts for case in found.cases] == [{5: 60}] * 3


def test_all_problems_are_found_at_once(tmp_path):
    put_pairs(tmp_path, "abcdefg")
    (tmp_path / "images/a.png").write_bytes((tmp_path / "images/a.png").read_bytes()[:60])
    save(tmp_path / "masks/b.png", np.zeros((5, 5), np.uint8))
    put_image(tmp_path / "masks/c.png")
    put_mask(tmp_path / "masks/d.png", [1, 3])
    (tmp_path / "masks/e.png").unlink()
    put_pairs(tmp_path, "h", "images/{}.nii", "masks/{}.nii")
    rows = [f"images/{name}.png,masks/{name}.png," for name in "abcdef"]
    rows += ["images/g.png,masks/g.png,images/f.png", "images/h.nii,masks/h.nii,"]
    (tmp_path / "manifest.csv").write_text("\n".join(["image,label,image_2", *rows]))
    problems = {p.file.removeprefix(f"{tmp_path}/"): p for p in surveyed(tmp_path, "labels: {1: a}").problems}
    causes = {
        "images/a.png": "",
        "masks/b.png": "another size",
        "masks/c.png": "not look like a mask",
        "masks/d.png": "holds 3",
        "masks/e.png": "no such file",
        "images/g.png": "2 channels",
        "images/h.nii": "is 3D",
    }
    assert problems.keys() == causes.keys()
    assert all(cause in problems[file].cause and problems[file].remedy for file, cause in causes.items())


def test_only_empty_masks(tmp_path):
    assert "Every mask is empty" in surveyed(put_pairs(tmp_path, "ab", values=[])).problems[0].cause


def test_the_same_pixels_are_known_in_another_format(tmp_path):
    put_pairs(tmp_path, "ac")
    save(tmp_path / "images/b.tif", np.asarray(Image.open(tmp_path / "images/a.png")).astype(np.float32))
    put_mask(tmp_path / "masks/b.png")
    found = surveyed(tmp_path)
    assert found.cases[0].pixel_hash == found.cases[1].pixel_hash != found.cases[2].pixel_hash
    assert "a = b" in " ".join(found.notes)


def test_one_note_stands_for_many_files(tmp_path):
    for name in "abc":
        put_image(tmp_path / f"{name}.png")
        save(tmp_path / f"{name}_mask.png", np.eye(10, 12, dtype=bool))
    (note,) = [note for note in surveyed(tmp_path).notes if "1-bit" in note]
    assert note.startswith("a: ")
    assert note.endswith("2 more.")
