"""Every released format as today's. No module outside this folder knows of them."""
