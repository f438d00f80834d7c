# Zensical's settings. Paths are relative to the temporary folder that build.py fills.
site_name: strategic-abm
use_directory_urls: false
validation: {invalid_links: true, invalid_link_anchors: true}

theme:
  font: false  # so that no page asks anything of another host
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight]
extra:
  generator: false

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 2}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docstrings.py]
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: [read, failures]  # of abm.Results
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Start here:
      - concepts.md
      - tutorial.md
      - gallery.md
      - mesa.md
  - Build a model:
      - behaviour.md
      - scenarios.md
      - models.md
      - worlds.md
      - competition.md
  - Run it:
      - learners.md
      - auto.md
      - sweeps.md
      - traces.md
      - reports.md
      - view.md
  - Use your own data:
      - workflow.md
      - audit.md
      - calibration.md
      - studies.md
      - lending.md
      - study-files.md
      - study-estimates.md
      - tables.md
  - Evidence:
      - leaderboard.md
      - results.md
      - speed.md
  - Reference:
      - glossary.md
      - api.md
      - oracle.md
      - formats.md
      - errors.md
      - architecture.md
