# Run with `dvc repro`. Everything that you may want to change, your own files too, is set in params.yaml.
stages:
  inputs:
    desc: Notes the hashes of the files and classes that params.yaml names. The other stages depend on these notes.
    cmd: python cli.py stamp-inputs
    always_changed: true
    outs: [.inputs]

  prepare:
    cmd: python cli.py prepare
    deps: [.inputs/data.source,
           pipeline/datasets, pipeline/formats]
    params: [data]
    outs: [data/prepared]

  ocr:
    cmd: python cli.py extract --only ocr --out features
    deps: [data/prepared, .inputs/data.images, .inputs/data.ocr_from, .inputs/ocr.engine, .inputs/ocr.file,
           pipeline/stages, pipeline/formats]
    params: [ocr]
    outs: [features/ocr]

  regions:
    cmd: python cli.py extract --only regions --out features
    deps: [features/ocr, data/prepared, .inputs/data.images, .inputs/regions.detector, .inputs/regions.file,
           .inputs/regions.config,
           pipeline/stages]
    params: [regions]
    outs: [features/regions]

  words:
    cmd: python cli.py extract --only words --out features
    deps: [features/ocr, .inputs/words.file, .inputs/words.features,
           pipeline/stages/words, pipeline/base/text.py]
    params: [words]
    outs: [features/words]

  tiles:
    cmd: python cli.py extract --only tiles --out features
    deps: [features/ocr, data/prepared, .inputs/data.images, .inputs/tiles.model,
           pipeline/stages]
    params: [tiles, model.network]
    outs: [features/tiles]

  train:
    cmd: python cli.py train --out trained --logs dvclive
    deps: [features/ocr, features/regions, features/words, features/tiles, data/prepared,
           .inputs/data.train, .inputs/data.val, .inputs/words.file, .inputs/model.network, .inputs/model.m4c.encoder,
           .inputs/model.answers_file, .inputs/model.glove_file, .inputs/train.start_from,
           model, pipeline/formats, pipeline/datasets, pipeline/base/text.py]
    params: [model, train, evaluate.metric, words.vectors, data.name]
    outs: [trained, dvclive]

  evaluate:
    cmd: python cli.py evaluate --predictions results/predictions.json --metrics results/metrics.json
    deps: [trained, features/ocr, features/regions, features/words, features/tiles, data/prepared,
           .inputs/data.train, .inputs/data.val, .inputs/model.network,
           model, pipeline/formats]
    params: [evaluate]
    outs: [results/predictions.json, results/metrics.json]

  report:
    cmd: python cli.py report --out results/report.html
    deps: [results/predictions.json, trained, features/ocr, features/regions, features/words, features/tiles,
           data/prepared, .inputs/data.images, .inputs/data.train, .inputs/data.val,
           model]
    params: [evaluate]
    outs: [results/report.html]

metrics: [results/metrics.json, dvclive/metrics.json]
plots:
  - dvclive/plots/metrics:
      x: step
