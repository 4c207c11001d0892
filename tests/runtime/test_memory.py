"""Memory is held for what is in use, and not for all that has ever been."""

import shutil

from support import assert_same, picture, pipeline, save_images
from support.recipes import decoding

from rocal import fn
from rocal.backends import cpu
from rocal.backends.gpu import backend as gpu_backend
from rocal.backends.scratch import scratch_slots


def test_a_chain_of_stages_takes_turns_in_two_images(tmp_path, monkeypatch, device):
    root, slots = save_images(tmp_path, [picture(20, 30), picture(33, 17)]), []

    def counted(turns):
        slots.append(scratch_slots(turns))
        return slots[-1]

    def blurs(images, keep):
        chain = [images]
        for _ in range(12):
            chain.append(fn.blur(chain[-1]))
        # The second is needed again at the end.
        return fn.blend(chain[-1], chain[2], ratio=0.5), *(chain if keep else ())

    for module in (cpu, gpu_backend):
        monkeypatch.setattr(module, "scratch_slots", counted)
    (batch,) = decoding_all(root, lambda images: blurs(images, keep=False), device)
    assert [len(slot) for slot in slots[0]] == [1, 6, 1, 4]  # The first is the decoder's.
    (expected,) = decoding_all(root, lambda images: blurs(images, keep=True), device)
    assert_same(list(batch[0]), list(expected[0]))


def decoding_all(root, ops, device):
    return pipeline(lambda: ops(fn.decoders.image(fn.readers.file(root)[0])), device=device)


def test_one_large_file_does_not_enlarge_the_read_buffers_for_good(tmp_path):
    root = save_images(tmp_path, [picture(8, 8)] * 8, "jpg")
    with open(root / "stray.jpg", "wb") as file:
        file.truncate(32 << 20)
    list(pipe := decoding(root, batch_size=1, on_error="skip"))
    assert pipe.stats()["host_bytes"] > 32 << 20
    shutil.copy(root / "0000.jpg", root / "stray.jpg")
    for _ in range(40):
        list(pipe)
    assert pipe.stats()["host_bytes"] < 1 << 20
