"""An in-memory stand-in for gcsfs, with the limits of an object store."""

import io

from fsspec import AbstractFileSystem


class ObjectStore(AbstractFileSystem):
    """A flat map of keys, with gcsfs's cached listings, and no directories, append or rename."""

    protocol = ("gs", "gcs")
    cachable = False

    def __init__(self):
        super().__init__()
        self.objects = {}
        self.before_change = lambda key: None

    def ls(self, path, detail=True, **options):
        path = self._strip_protocol(path)
        if path not in self.dircache:
            entries = {}
            for key, content in self.objects.items():
                if key == path or key.startswith(path + "/"):
                    name = "/".join(key.split("/")[: path.count("/") + 2]).rstrip("/")
                    kind = "file" if name == key else "directory"
                    entries[name] = {"name": name, "type": kind, "size": len(content)}
            if not entries:
                raise FileNotFoundError(path)
            self.dircache[path] = list(entries.values())
        return [entry if detail else entry["name"] for entry in self.dircache[path]]

    def info(self, path, **options):
        path = self._strip_protocol(path)
        if path in self.objects:
            return {"name": path, "type": "file", "size": len(self.objects[path])}
        self.ls(path)
        return {"name": path, "type": "directory", "size": 0}

    def invalidate_cache(self, path=None):
        self.dircache.clear()

    def _open(self, path, mode="rb", **options):
        if mode == "wb":
            return _Upload(self, path)
        assert mode == "rb", "an object store cannot append"
        if path not in self.objects:
            raise FileNotFoundError(path)
        return io.BytesIO(self.objects[path])

    def pipe_file(self, path, value, **options):
        self.before_change(key := self._strip_protocol(path))
        self.objects[key] = value
        self.invalidate_cache()

    def cp_file(self, source, target, **options):
        if (key := self._strip_protocol(source)) in self.objects:
            self.pipe_file(target, self.objects[key])

    def rm_file(self, path):
        self.before_change(key := self._strip_protocol(path))
        self.objects.pop(key, None)
        self.invalidate_cache()


class _Upload(io.BytesIO):
    def __init__(self, store, key):
        self.store, self.key = store, key

    def __exit__(self, *exception):
        self.store.pipe_file(self.key, self.getvalue())
