"""A writer of Spark object files, for shapes and sizes that the fixtures lack. A test has Spark read them."""

import bz2
import gzip
import struct
import zlib
from typing import NamedTuple

import numpy as np

SYNC = b"\xff" * 4 + bytes(range(101, 117))
LINALG = "org.apache.spark.mllib.linalg"
CODECS = {
    "deflate": ("DefaultCodec", zlib.compress),
    "gzip": ("GzipCodec", gzip.compress),
    "bzip2": ("BZip2Codec", bz2.compress),
}
SERIAL_IDS = {"[D": 0x3EA68C14AB635A1E, "[[D": 0xC7AD0BFF6467FF45}


class Object(NamedTuple):
    name: str
    fields: str = ""
    primitives: bytes = b""
    children: tuple = ()
    superclass: str | None = None


def dense(values):
    return Object(f"{LINALG}.DenseVector", "[values", b"", (np.asarray(values, ">f8"),))


def sparse(size, indices, values):
    arrays = np.asarray(indices, ">i4"), np.asarray(values, ">f8")
    return Object(f"{LINALG}.SparseVector", "Isize [indices [values", struct.pack(">i", size), arrays)


def boxed(value):
    name, code = ("Long", "q") if isinstance(value, int) else ("Double", "d")
    return Object(
        f"java.lang.{name}",
        f"{'J' if code == 'q' else 'D'}value",
        struct.pack(f">{code}", value),
        (),
        "java.lang.Number",
    )


def pair(*items):
    return Object(f"scala.Tuple{len(items)}", " ".join(f"L_{n + 1}" for n in range(len(items))), b"", items)


def _text(text):
    return struct.pack(">H", len(text)) + text.encode()


def _class(name, fields="", superclass=None):
    described = b"".join(
        f[0].encode() + _text(f[1:]) + (b"t" + _text("Ljava/lang/Object;")) * (f[0] in "L[") for f in fields.split()
    )
    head = b"r" + _text(name) + struct.pack(">QBH", SERIAL_IDS.get(name, 1), 2, len(fields.split()))
    return head + described + b"x" + (_class(superclass) if superclass else b"p")


def serialize(value):
    if isinstance(value, bytes):
        return value
    if isinstance(value, np.ndarray):
        name = {">f8": "[D", ">f4": "[F", ">i4": "[I", ">i8": "[J", "|u1": "[B"}[value.dtype.str]
        return b"u" + _class(name) + struct.pack(">i", len(value)) + value.tobytes()
    if isinstance(value, list):
        name = "[[D" if all(getattr(item, "dtype", None) == ">f8" for item in value) else "[Ljava.lang.Object;"
        return b"".join([b"u", _class(name), struct.pack(">i", len(value)), *map(serialize, value)])
    return (
        b"s"
        + _class(value.name, value.fields, value.superclass)
        + value.primitives
        + b"".join(map(serialize, value.children))
    )


def _vint(value):
    size = -(-value.bit_length() // 8)
    return bytes([value]) if value < 128 else bytes([0x90 - size]) + value.to_bytes(size)


def header(codec=None, blocks=False):
    names = [f"org.apache.hadoop.io.{name}" for name in ("NullWritable", "BytesWritable")]
    codec_names = [f"org.apache.hadoop.io.compress.{CODECS[codec][0]}"] if codec else []
    key, value, *rest = (_vint(len(name)) + name.encode() for name in names + codec_names)
    return b"".join([b"SEQ\x06", key, value, bytes([bool(codec), blocks]), *rest, bytes(4), SYNC[4:]])


def record(value):
    return struct.pack(">ii", len(value), 0) + value


def write_part(path, rows, codec=None, blocks=False):
    """Ten rows a record, as Spark does, with a sync marker before each record. Adds the .crc side file."""
    pack = CODECS[codec][1] if codec else bytes
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:
        file.write(header(codec, blocks))
        for start in range(0, len(rows), 10):
            stream = b"\xac\xed\0\x05" + serialize(rows[start : start + 10])
            value = struct.pack(">i", len(stream)) + stream
            file.write(SYNC)
            if blocks:
                sections = [pack(section) for section in (b"\0", b"", _vint(len(value)), value)]
                file.write(b"\x01" + b"".join(_vint(len(section)) + section for section in sections))
            else:
                file.write(record(pack(value)))
    with open(path, "rb") as file:
        sums = b"".join(zlib.crc32(chunk).to_bytes(4) for chunk in iter(lambda: file.read(512), b""))
    path.with_name(f".{path.name}.crc").write_bytes(b"crc\0" + (512).to_bytes(4) + sums)
    return path
