# GitLab jobs that run a suite. The runner needs hpclaunch, the cluster files east.yaml and
# west.yaml under ~/.config/hpclaunch/clusters/, and an SSH login to both, unless it is a login node.
.cluster:
  stage: test
  tags: [slurm]
  timeout: 6h
  variables:
    GIT_DEPTH: 0  # so that the merge request's base is in the checkout
    IMAGE: $CI_REGISTRY_IMAGE/train:$CI_PIPELINE_ID
  artifacts:
    when: always
    expire_in: 30 days
    expose_as: cluster report
    paths: [report.html]
    reports:
      junit: junit.xml

cluster-tests:
  extends: .cluster
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - hpclaunch submit ci/suite.yaml --cluster east --cluster west --var "IMAGE=$IMAGE"
      --tag merge_request --changed-since "$CI_MERGE_REQUEST_DIFF_BASE_SHA"
      --run "job-$CI_JOB_ID" --supersede "mr-$CI_MERGE_REQUEST_IID"
      --deadline 5h --html report.html --junit junit.xml

cluster-daily:
  extends: .cluster
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" && $DAILY == "1"
  script:
    - hpclaunch submit ci/suite.yaml --cluster east --var "IMAGE=$IMAGE" --tag daily
      --run "job-$CI_JOB_ID" --deadline 5h --html report.html --junit junit.xml
