"""The compiled search behind `attacks.exact`, in the order in which to read it.

`grid`: the splits cut the input space into cells; boxes of cells, and their distance from a row.
`diagram`: all trees as one merged diagram, cut down to a box.
`relaxation`: an upper bound on the wrong class's lead within a box.
`branching`: branch and bound at one radius.
`radii`: which radius and which wrong class to try next.
"""
