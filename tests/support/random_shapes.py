"""Seeded random chains of the ops that change shapes, on images and on numbers."""

import random

import numpy as np

from rocal import GraphError, fn
from rocal.graph.graph import current_graph
from support import picture
from support.random_graphs import SAMPLES, random_sizes

POLICIES = ["error", "pad", "trimtoshape"]
ITEM_SHAPES = [(), (), (1,), (4,), (2, 3), (1, 4)]


class _Chain:
    """Called in a pipeline, it returns a source and the results of a few ops after it."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.pick = self.rng.choice

    def __call__(self):
        self.edges = [self.source()]
        for _ in range(self.rng.randint(1, 4)):
            self.edges.append(self.op(self.edges[-1]))
        return tuple(self.edges)


class ImageChain(_Chain):
    def source(self):
        sizes = self.pick([random_sizes(self.rng), [(30, 40)] * SAMPLES])
        images = fn.external_source(samples=[(picture(*size),) for size in sizes], kinds=("image",))
        return images[0]

    def op(self, images):
        ops = [self.resize, self.crop, self.pad, self.slice] * 2
        return self.pick([*ops, self.other, self.other, self.branch])(images)

    def side(self):
        return self.pick([1, 2, 3, 8, 21, 40])

    def maybe_side(self):
        return self.pick([0, self.side(), self.side(), fn.random.uniform(range=[1, 20])])

    def resize(self, images):
        sides = {"resize_width": self.side(), "resize_height": self.maybe_side()}
        rules = [
            sides | {"scaling_mode": mode}
            for mode in ("default", "stretch", "not_smaller", "not_larger")
        ]
        rules += [{"resize_shorter": self.side()}, {"resize_longer": self.side()}]
        rules += [{"scaling_mode": "min_max", "resize_shorter": self.side(), "resize_longer": 41}]
        return fn.resize(
            images,
            max_size=self.pick([None, None, self.side(), (self.side(), self.side())]),
            interpolation_type=self.pick(["linear", "cubic"]),
            **self.pick(rules),
        )

    def crop(self, images):
        return fn.crop(images, crop_h=self.side(), crop_w=self.maybe_side())

    def pad(self, images):
        size = self.pick([None, 0, self.side(), (self.side(), self.side())])
        return fn.pad(images, size=size, align=self.pick([1, 1, 3, 4]), border=self.pick([0, 0, 1]))

    def slice(self, images):
        anchor = [self.pick([0, 0, -1, 1, fn.random.coin_flip()]) for _ in "HW"]
        shape = [self.pick([-1, self.side(), self.side()]) for _ in "HW"]
        policy = self.pick(POLICIES)
        return fn.slice(
            images, axes=[0, 1], anchor=anchor, shape=shape, out_of_bounds_policy=policy
        )

    def other(self, images):
        sized = {"shape": (5, self.pick([7, None]), 3), "layout": "NHWC"}
        ops = [
            fn.invert,
            fn.pixelate,
            fn.random_crop,
            lambda x: fn.transpose(x, perm=[1, 0, 2]),
            lambda x: fn.rotate(x, dest_width=self.side(), dest_height=self.pick([0, 9])),
            lambda x: fn.roi_resize(x, roi_w=9, roi_h=self.maybe_side(), resize_shorter=5),
            lambda x: fn.python_function(x, function=np.copy, keeps_geometry=self.pick([0, 1])),
            lambda x: fn.python_function(x, function=lambda _: picture(5, 7), outputs=sized),
        ]
        return self.pick(ops)(images)

    def branch(self, images):
        return fn.one_of(images, [self.op, self.pick([self.op, None])])


class NumberChain(_Chain):
    def source(self):
        item, kind = self.pick(ITEM_SHAPES), self.pick(["list", "list", "array", "said"])
        lengths = [self.pick([1, 4, 4, 4, 5]) for _ in range(SAMPLES)]
        lengths = self.pick([lengths, [4] * SAMPLES])
        arrays = [(np.ones((length, *item), np.float32),) for length in lengths]
        data = fn.external_source(samples=arrays, kinds=("array" if kind == "said" else kind,))[0]
        if kind != "said":
            return data
        shape = self.pick([None, (None, *item), (4, *item), (4, *(None for _ in item))])
        return fn.python_function(data, function=np.copy, outputs={"shape": shape})

    def op(self, data):
        """Tries ops until one suits the edge. Those that do not are left out of the graph."""
        ops = [self.pad, self.slice, self.combine] * 2
        ops += [fn.shapes, fn.copy, fn.log1p, lambda x: fn.cast(x, "int32")]
        ops += [lambda x: fn.transpose(x, perm=self.pick([(), (0, 2, 1), (1, 0), (0,)]))]
        ops += [lambda x: fn.normalize(x, mean=self.pick([(), 1, (1, 2, 3, 4)]))]
        ops += [lambda x: fn.python_function(x, function=np.copy)]
        nodes = current_graph().nodes
        while True:
            count, result = len(nodes), self.pick(ops)(data)
            try:
                _ = result.info
                return result
            except GraphError:
                del nodes[count:]

    def pad(self, data):
        return fn.pad(data, size=self.pick([None, None, 6, [6, 6]]), align=self.pick([1, 4]))

    def slice(self, data):
        count = self.pick([1, 1, 2, 3])
        return fn.slice(
            data,
            axes=self.pick([None, list(range(count))]),
            shape=[self.pick([-1, 1, 2]) for _ in range(count)],
            out_of_bounds_policy=self.pick(POLICIES),
        )

    def combine(self, data):
        constant = np.ones(self.pick([*ITEM_SHAPES, (3, 1), (2, 1, 1)])).tolist()
        other = self.pick([constant, constant, fn.random.uniform(), self.pick(self.edges)])
        return self.pick([lambda: data * other, lambda: other + data])()
