"""Classification of pictures, as training sees it."""
