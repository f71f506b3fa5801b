site_name: corpusforge
theme: {name: readthedocs, highlightjs: false} # which would come from another host
use_directory_urls: false
hooks: [.ci/site_pages.py]
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false # read the source, and import no torch
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Overview: README.md
  - Guides: [walkthrough.md, small-llama.md, chinese.md, entities.md, comparing.md, terabyte.md, plugins.md]
  - Making data:
      - install.md
      - notebooks.md
      - inputs.md
      - building.md
      - tokenizers.md
      - units.md
      - choosing.md
      - duplicates.md
      - inspecting.md
      - clusters.md
  - Using it: [reading.md, plans.md, export.md, training.md, finetuning.md]
  - Reference: [commands.md, api.md, recipes.md, recipe-keys.md, format.md, glossary.md]
  - The project: [performance.md, accuracy.md, CHANGELOG.md, CONTRIBUTING.md, architecture.md]
