# A data set spec. Copy it, and pass the copy as --dataset. Only `classes` is required.
name: my-study

# In the order of the labels' digits and the masks' indices.
classes: [tumour, stroma, necrosis]

# One a class, in quotes. Colour masks are checked against them. Without them, colours are chosen for you.
colours: ["#d62728", "#2ca02c", "#9467bd"]

# The value in val and test masks that means "no class".
ignore_index: 255

# µm per pixel of the patches. Slides can only be segmented if this is known.
mpp: 0.5

# How much patches are shrunk for the networks. Without it, a scale is chosen from mpp and the patch size.
scale: 0.5

# Whether white is glass, and so is left out of the pseudo-masks. Say false if it is tissue, such as fat.
white_background: true

# Where a patch lay, from its file name: here slide7_x1024_y2048[1 0 0].png. A manifest can say it instead.
name_pattern: '^(?P<source>.+)_x(?P<x>\d+)_y(?P<y>\d+)'
