"""YOLO labels, and the files that describe them."""
