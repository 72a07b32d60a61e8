"""file_server.py FOLDER MOUNTPOINT: shows a folder through FUSE, read-only, as an NFSv4 client sees a filer's export.

Root is squashed, so it reads only what anybody may. Every file lists the attribute system.nfs4_acl.
"""
import ctypes
import errno
import os
import struct
import sys

LOOKUP, FORGET, GETATTR, OPEN, READ, STATFS, RELEASE, GETXATTR, LISTXATTR = 1, 2, 3, 14, 15, 17, 18, 22, 23
INIT, OPENDIR, READDIR, RELEASEDIR, INTERRUPT, BATCH_FORGET = 26, 27, 28, 29, 36, 42
ACL = b"system.nfs4_acl\0"
paths = [b"", os.fsencode(sys.argv[1])]


def node_of(path: bytes) -> int:
    if path not in paths:
        paths.append(path)
    return paths.index(path)


def attributes(path: bytes) -> bytes:
    it = os.lstat(path)
    times = (int(it.st_atime), int(it.st_mtime), int(it.st_ctime))
    return struct.pack("6Q10I", node_of(path), it.st_size, it.st_blocks, *times, 0, 0, 0,
                       it.st_mode, it.st_nlink, it.st_uid, it.st_gid, 0, 4096, 0)


def listing(path: bytes, offset: int) -> bytes:
    entries = b""
    for place, name in list(enumerate(sorted(os.listdir(path)), 1))[offset:]:
        entry = struct.pack("2Q2I", node_of(path + b"/" + name), place, len(name), 0) + name
        entries += entry + bytes(-len(entry) % 8)
    return entries


def sized(value: bytes, body: bytes) -> bytes:
    return value if struct.unpack_from("I", body)[0] else struct.pack("2I", len(value), 0)


def answer(code: int, path: bytes, user: int, body: bytes) -> bytes:
    if code == INIT:
        return struct.pack("4I2HI", 7, 22, 0, 0, 0, 0, 4096)
    if code == LOOKUP:
        child = path + b"/" + body.rstrip(b"\0")
        return struct.pack("4Q2I", node_of(child), 0, 0, 0, 0, 0) + attributes(child)
    if code == GETATTR:
        return struct.pack("Q2I", 0, 0, 0) + attributes(path)
    if code in (OPEN, OPENDIR):
        it = os.lstat(path)
        if not (it.st_mode & 0o004 or (user != 0 and user == it.st_uid)):
            raise OSError(errno.EACCES, "")
        return bytes(16)
    if code == READ:
        offset, size = struct.unpack_from("QI", body, 8)
        with open(path, "rb") as file:
            return os.pread(file.fileno(), size, offset)
    if code == READDIR:
        return listing(path, struct.unpack_from("Q", body, 8)[0])
    if code == STATFS:
        return struct.pack("5Q4I24x", 9, 9, 9, 9, 9, 4096, 255, 4096, 0)
    if code == LISTXATTR:
        return sized(ACL, body)
    if code == GETXATTR:
        if body[8:] != ACL:
            raise OSError(errno.ENODATA, "")
        return sized(bytes(4), body)
    if code in (RELEASE, RELEASEDIR):
        return b""
    raise OSError(errno.ENOSYS, "")


device = os.open("/dev/fuse", os.O_RDWR)
options = f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other".encode()
assert ctypes.CDLL(None).mount(b"export", os.fsencode(sys.argv[2]), b"fuse", 0, options) == 0
while request := os.read(device, 1 << 17):
    _, code, unique, node, user = struct.unpack_from("2I2QI", request)
    if code in (FORGET, INTERRUPT, BATCH_FORGET):
        continue
    try:
        error, reply = 0, answer(code, paths[node], user, request[40:])
    except OSError as failure:
        error, reply = failure.errno, b""
    os.write(device, struct.pack("IiQ", 16 + len(reply), -error, unique) + reply)
