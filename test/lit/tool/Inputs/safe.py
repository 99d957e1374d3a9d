"""Writes .safetensors files, sound or not."""

import json
import struct


def write(path, header, data):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    with open(path, "wb") as file:
        file.write(struct.pack("<Q", len(text)) + text + data)


def save(path, entries):
    """Each entry is a type's name and an array that holds its bytes."""
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for key, (dtype, array) in entries.items():
        offsets = [len(data), len(data) + array.nbytes]
        header[key] = {"dtype": dtype, "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    write(path, header, data)
