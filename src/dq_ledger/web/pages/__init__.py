"""The pages, one module each, with a template of the same name.
A page asks its `Viewer` whether the user may read an asset or a DAG before it shows one."""
