"""Models, tables and other files on a disk or an object store."""
