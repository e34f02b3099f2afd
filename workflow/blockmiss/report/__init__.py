"""The figures and the HTML report that contains them."""
