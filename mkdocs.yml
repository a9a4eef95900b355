site_name: latent-agents
site_description: Planners as Gymnasium wrappers
use_directory_urls: false # So that the built site also opens from a folder.
theme:
  name: readthedocs
  highlightjs: false # Pygments colours the code, so the site loads nothing from elsewhere.
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - toc: { permalink: true }
  - pymdownx.highlight: { noclasses: true }
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_signature_annotations: true
            filters: ["!^_", "!_section$"]
            docstring_options: { warn_missing_types: false }
nav:
  - index.md
  - tutorial.md
  - How to:
      - own-agent.md
      - own-env-and-data.md
      - data.md
      - videos.md
      - command-line.md
      - bench.md
  - Methods:
      - landmarks.md
      - changes.md
      - l3p.md
      - clap.md
      - adroit.md
  - Figures:
      - results.md
      - speed.md
      - timings.md
  - Reference:
      - reference.md
      - glossary.md
      - file-format.md
      - architecture.md
