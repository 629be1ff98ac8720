site_name: feedgym
site_description: A Gymnasium environment for social-media feed rankers
strict: true
use_directory_urls: false

theme:
  name: material
  font: false # web fonts would load from another host
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

hooks: [docs/generate_reference.py]
exclude_docs: |
  *.py
  __pycache__/

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., baselines, training]
          options:
            docstring_style: google
            docstring_section_style: list
            docstring_options: { warn_missing_types: false }
            filters: # the public members; a class's other members are internal
              - ^(between|count_outliers|facts|summarize_facts|visibility|write)$
              - ^(followees|live|readers|responses|from_json|to_json)$
              - ^(__call__|feed_log_probabilities|logits|name|predict|reset|retrieve|score|update)$
              - ^(attach|define_metrics|definitions|details|figure|paragraph|section|table)$
              - ^(as_ranker|formula|set_parameters|stochastic)$
            heading_level: 3
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Tutorial:
      - tutorial/first-score.md
  - How-to guides:
      - how-to/write-a-policy.md
      - how-to/evaluate-policies.md
      - how-to/train-a-ranker.md
      - how-to/run-experiments.md
      - how-to/run-studies.md
      - how-to/run-in-parallel.md
      - how-to/record-offline-data.md
      - how-to/load-a-graph.md
      - how-to/audit-a-log.md
      - how-to/calibrate-a-twin.md
      - how-to/explore-and-render.md
      - how-to/write-a-report.md
      - how-to/customize-the-simulation.md
      - how-to/extend-the-engine.md
  - Reference:
      - reference/environments.md
      - reference/settings.md
      - reference/model.md
      - reference/mechanisms.md
      - reference/metrics.md
      - reference/rewards.md
      - reference/policies.md
      - reference/benchmark.md
      - reference/training-algorithms.md
      - reference/popularity-loop.md
      - reference/graph-files.md
      - reference/logs.md
      - reference/outputs.md
      - reference/api.md
      - reference/glossary.md
      - reference/architecture.md
  - Results:
      - results/leaderboard.md
      - results/training.md
      - results/reproduction.md
      - results/realistic.md
      - results/microblog.md
      - results/twin.md
      - results/aa-tests.md
      - results/performance.md
