import cv2
import numpy as np
import pytest

from slr_tracker.errors import Refusal
from slr_tracker.training.labelled import load_data_set

BOX = "<bndbox><xmin>10</xmin><ymin>20</ymin><xmax>30</xmax><ymax>30</ymax></bndbox>"
VOC = f"<annotation><object><name>sat</name>{BOX}</object></annotation>"


def lay_out(folder, picture, files):
    for name, text in {picture: None, **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(
            text.encode("utf-8-sig") if text else cv2.imencode(".png", np.zeros((50, 100), "u1"))[1]
        )
    return folder


@pytest.mark.parametrize(
    ("picture", "files", "name"),
    [
        (
            "images/train/a.png",
            {"labels/train/a.txt": "\r\n1  0.2\t0.5 .2 2e-1\r\n", "classes.txt": "star\nsat\n"},
            "sat",
        ),
        ("train/images/a.png", {"train/labels/a.txt": "0 0.2 0.5 0.2 0.2"}, "0"),
        ("images/a.png", {"annotations/a.txt": "10,20,20,10,1,4,0,0,\n0,0,50,50,0,0,0,0\n"}, "car"),
        ("Images/a.png", {"Annotations/a.txt": "10 20 30 30 1\n", "ImageSets/train.txt": "a\n"}, "car"),
        ("a.png", {"gt.txt": "0,sat,1,10,20,20,10\n"}, "sat"),
        ("a.png", {"gt.csv": "a.png;sat;1;10;20;20;10\n;;;\n"}, "sat"),
        ("a.png", {"a.xml": VOC}, "sat"),
        ("a.png", {"a.txt": "0 0.2 0.5 0.2 0.2"}, "0"),
    ],
    ids=[
        "yolo",
        "yolo-by-split",
        "visdrone",
        "carpk",
        "darklabel",
        "darklabel-by-name",
        "darklabel-voc",
        "darklabel-yolo",
    ],
)
def test_every_layout_gives_the_same_box(tmp_path, picture, files, name):
    classes, (example,) = load_data_set(lay_out(tmp_path, picture, files), "train")
    assert example.labels[:, 1:] == pytest.approx(np.array([[10, 20, 30, 30]]))
    assert classes[int(example.labels[0, 0])] == name


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 0.2 0.5 0.2", "should be a class number"),
        ("0 0,2 0,5 0,2 0,2", "should be a class number"),
        ("-1 0.2 0.5 0.2 0.2", "should be a class number"),
        ("0 20 25 20 10", "the box lies outside its picture of 100 x 50"),
        ("0 0.99 0.5 0.2 0.2", "the box lies outside"),
        ("0 0.2 nan 0.2 0.2", "the box has no area"),
        ("2 0.2 0.5 0.2 0.2", "class 2 is not one of"),
    ],
)
def test_a_bad_label_is_named_by_file_and_line(tmp_path, line, cause):
    lay_out(tmp_path, "images/train/a.png", {"labels/train/a.txt": f"0 .5 .5 .1 .1\n\n{line}\n", "classes.txt": "a\nb"})
    with pytest.raises(Refusal, match=f"a.txt: line 3: {cause}"):
        load_data_set(tmp_path, "train")
