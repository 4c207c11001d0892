"""Says which bytes of a remote MP4 file it takes to index it.

Such a file's header lists every packet, so FFmpeg finds them all even if zeros stand in for their
data. Any other container has to be read from end to end.
"""

from typing import Any

from rocal.loaders.decoders.video.contents import Contents

_FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip")
_UNREAD_BOXES = (b"mdat", b"free", b"skip")
_FRAGMENT = b"moof"  # Then the list of packets is spread over the whole file.
_BOX_HEADER_BYTES, _MAX_BOXES = 16, 16
# FFmpeg decodes up to 20 frames to find out whether their order differs from that of the packets.
_FIRST_PACKETS = 32


def need_header(contents: Contents) -> None:
    """Raises Missing until the worker has an MP4 file's header, or all of any other file."""
    if contents.read(4, 4) not in _FIRST_BOXES:
        return contents.need_all()
    offset = 0
    for _ in range(_MAX_BOXES):
        if offset >= contents.size:
            return None
        contents.need(offset, _BOX_HEADER_BYTES)
        header = contents.read(offset, _BOX_HEADER_BYTES)
        size, kind = int.from_bytes(header[:4]), header[4:8]
        # A size of 1 is followed by one of 64 bits, and one of 0 means the rest of the file.
        size = int.from_bytes(header[8:]) if size == 1 else size or contents.size - offset
        if kind == _FRAGMENT or size < 8:
            break
        if kind not in _UNREAD_BOXES:
            contents.need(offset, size)
        offset += size
    return contents.need_all()


def need_first_packets(contents: Contents, stream: Any) -> None:
    """Raises Missing until the worker has the packets that FFmpeg decodes to probe a stream."""
    entries = stream.index_entries
    first = [entries[number] for number in range(min(len(entries), _FIRST_PACKETS))]
    start = min((entry.pos for entry in first), default=0)
    end = max((entry.pos + entry.size for entry in first), default=contents.size)
    contents.need(start, end - start)


def key_frame_offsets(stream: Any) -> set[int]:
    """Where the header says that the key frames are.

    FFmpeg would tell a key frame by the packet's data, for which zeros may be standing in.
    """
    return {entry.pos for entry in stream.index_entries if entry.is_keyframe}
