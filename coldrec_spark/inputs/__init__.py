"""Reading and checking inputs, in whatever form people keep them."""
