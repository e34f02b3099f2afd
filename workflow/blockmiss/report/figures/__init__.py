"""One module for each figure, with a `plot_<figure>` function that returns it."""
