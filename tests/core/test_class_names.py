"""A pipeline names its classes, however it was declared."""

from support import class_folders, coco_files, pipeline

from rocal import fn


def test_those_of_folders(tmp_path):
    root = class_folders(tmp_path, classes=3)
    pipe = pipeline(lambda: fn.one_hot(fn.readers.file(root)[1], num_classes=3))
    assert list(pipe.class_names) == ["class0", "class1", "class2"]
    assert pipeline(lambda: fn.readers.file(root)[0]).class_names == pipe.class_names


def test_those_of_the_first_output_that_has_any():
    def graph():
        rows = fn.readers.table({"id": ["a", "b"], "coat": ["red", "fawn"], "pet": ["dog", "cat"]})
        coats, pets = fn.class_ids(rows["coat"]), fn.class_ids(rows["pet"])
        return rows["id"], pets, coats

    assert list(pipeline(graph).class_names) == ["cat", "dog"]


def test_detection_has_a_dict(tmp_path):
    path, edges = coco_files.scenes(tmp_path).path, []

    def graph():
        edges.extend(fn.readers.coco(path, file_root=tmp_path))
        return edges[2]

    assert pipeline(graph).class_names == edges[0].class_names
    assert 0 not in edges[0].class_names
