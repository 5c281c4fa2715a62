"""From a user's files to fixed-shape batches.

`sources` opens a file with one of the `formats`, `tools` interprets a labeling tool's export,
`columns` finds the text and label columns, and `labels` normalises the labels. `tables` runs
those steps and is what the rest of jaxst imports.
`templates` and `tokenizing` then turn texts into token ids; `packing` and `batches` batch them.
"""
