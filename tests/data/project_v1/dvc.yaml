# Run with `dvc repro`. Everything that you may want to change, your own files too, is set in params.yaml.
stages:
  # Settings may name local files. This stage depends on those, and notes each one's hash under .inputs/, on which
  # the later stages depend. DVC has no optional dependency, so each setting has three keys. The second spells the
  # same as the first when the setting is "", and the third when it is null: a stand-in file then takes its place.
  inputs:
    foreach:
      local:
        data_source_None: ${data.source}
        data_source_None${data.source}: .dvcignore
        data_source_${data.source}: .dvcignore
        data_images_None: ${data.images}
        data_images_None${data.images}: .dvcignore
        data_images_${data.images}: .dvcignore
        data_train_None: ${data.train}
        data_train_None${data.train}: .dvcignore
        data_train_${data.train}: .dvcignore
        data_val_None: ${data.val}
        data_val_None${data.val}: .dvcignore
        data_val_${data.val}: .dvcignore
        data_ocr_from_None: ${data.ocr_from}
        data_ocr_from_None${data.ocr_from}: .dvcignore
        data_ocr_from_${data.ocr_from}: .dvcignore
        ocr_file_None: ${ocr.file}
        ocr_file_None${ocr.file}: .dvcignore
        ocr_file_${ocr.file}: .dvcignore
        regions_file_None: ${regions.file}
        regions_file_None${regions.file}: .dvcignore
        regions_file_${regions.file}: .dvcignore
        words_file_None: ${words.file}
        words_file_None${words.file}: .dvcignore
        words_file_${words.file}: .dvcignore
        model_answers_file_None: ${model.answers_file}
        model_answers_file_None${model.answers_file}: .dvcignore
        model_answers_file_${model.answers_file}: .dvcignore
        model_glove_file_None: ${model.glove_file}
        model_glove_file_None${model.glove_file}: .dvcignore
        model_glove_file_${model.glove_file}: .dvcignore
        train_start_from_None: ${train.start_from}
        train_start_from_None${train.start_from}: .dvcignore
        train_start_from_${train.start_from}: .dvcignore
    do:
      cmd: m4c stamp-inputs
      deps:
        - ${item.data_source_None}
        - ${item.data_images_None}
        - ${item.data_train_None}
        - ${item.data_val_None}
        - ${item.data_ocr_from_None}
        - ${item.ocr_file_None}
        - ${item.regions_file_None}
        - ${item.words_file_None}
        - ${item.model_answers_file_None}
        - ${item.model_glove_file_None}
        - ${item.train_start_from_None}
      params: [data.source, data.images, data.train, data.val, data.ocr_from, ocr.file, regions.file, words.file,
               model.answers_file, model.glove_file, train.start_from]
      outs: [.inputs]

  prepare:
    cmd: m4c prepare
    deps: [.inputs/data.source]
    params: [data]
    outs: [data/prepared]

  ocr:
    cmd: m4c extract --only ocr --out features
    deps: [data/prepared, .inputs/data.images, .inputs/data.ocr_from, .inputs/ocr.file]
    params: [ocr]
    outs: [features/ocr]

  regions:
    cmd: m4c extract --only regions --out features
    deps: [features/ocr, data/prepared, .inputs/data.images, .inputs/regions.file]
    params: [regions]
    outs: [features/regions]

  words:
    cmd: m4c extract --only words --out features
    deps: [features/ocr, .inputs/words.file]
    params: [words]
    outs: [features/words]

  train:
    cmd: m4c train --out trained --logs dvclive
    deps: [features/ocr, features/regions, features/words, data/prepared, .inputs/data.train, .inputs/data.val,
           .inputs/model.answers_file, .inputs/model.glove_file, .inputs/train.start_from]
    params: [model, train, evaluate.metric]
    outs: [trained, dvclive]

  evaluate:
    cmd: m4c evaluate --predictions results/predictions.json --metrics results/metrics.json
    deps: [trained, features/ocr, features/regions, features/words, data/prepared, .inputs/data.train,
           .inputs/data.val]
    params: [evaluate]
    outs: [results/predictions.json, results/metrics.json]

  report:
    cmd: m4c report --out results/report.html
    deps: [results/predictions.json, trained, features/ocr, features/regions, features/words, data/prepared,
           .inputs/data.images, .inputs/data.train, .inputs/data.val]
    params: [evaluate]
    outs: [results/report.html]

metrics: [results/metrics.json, dvclive/metrics.json]

plots:
  - dvclive/plots/metrics:
      x: step
