site_name: rocal
site_description: Fast, reproducible data loading for images, video and audio
site_dir: build/site
use_directory_urls: false  # So that the site can be read from a folder.
theme:
  name: readthedocs
  navigation_depth: 2
hooks:
  - tools/site_hooks.py
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start here:
      - Overview: README.md
      - install.md
      - tutorial.md
      - batches.md
      - glossary.md
  - Data:
      - folders.md
      - images.md
      - video.md
      - video-decoding.md
      - audio.md
      - tables.md
      - tfrecord.md
      - webdataset.md
      - caffe-and-mxnet.md
      - coco.md
      - yolo-and-voc.md
      - segmentation.md
      - arrays.md
      - external-source.md
      - object-stores.md
  - Augmenting:
      - operators.md
      - gallery.md
      - recipes.md
      - detection.md
      - extending.md
  - Training:
      - frameworks.md
      - huggingface.md
      - sampling.md
      - samplers.md
      - distributed.md
      - ray.md
      - examples.md
  - Running:
      - serving.md
      - serializing.md
      - caching.md
      - command-line.md
      - inspecting.md
      - gpu.md
      - cache.md
      - failures.md
      - performance.md
  - Migrating:
      - migrating-torchvision.md
      - migrating-dali.md
      - migrating.md
      - rocal-calls.md
      - rocal-differences.md
      - CHANGELOG.md
  - Reference:
      - All ops: reference.md
      - reference/readers.md
      - reference/decoders.md
      - reference/size.md
      - reference/warps.md
      - reference/colour.md
      - reference/filters.md
      - reference/choices.md
      - reference/boxes.md
      - reference/audio.md
      - reference/random.md
      - reference/values.md
  - Internals:
      - architecture.md
      - gpu-jpeg.md
      - gpu-progressive.md
      - gpu-png.md
      - stored-formats.md
      - adding-an-op.md
      - CONTRIBUTING.md
