"""Detection sets with a file of annotations for each image. They become what COCO's reader has."""
