# Add this to .gitlab-ci.yml, copy comment.sh and tools.sh to .ci/, and set the first two variables. Add two CI/CD
# variables that are not protected: TOKEN, a masked project access token with the api scope, and AUTHOR, that token's
# user name. No cluster credentials are needed.
homeward:
  image: rust:1.95
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    HOMEWARD_GIT: https://git.example/homeward.git
    HOMEWARD_REV: COMMIT # A full hash, since it names the cache.
    GIT_DEPTH: 0 # The diff starts from the merge base.
    COMMENTS_URL: $CI_API_V4_URL/projects/$CI_MERGE_REQUEST_PROJECT_ID/merge_requests/$CI_MERGE_REQUEST_IID/notes
  cache:
    key: homeward-$HOMEWARD_REV
    paths: [.homeward]
    when: always # Keeps the build if a plan is invalid.
  before_script:
    - apt-get update -qq && apt-get install -y -qq jq
    - test -x .homeward/bin/homeward ||
      cargo install --locked --no-default-features --root .homeward --git "$HOMEWARD_GIT" --rev "$HOMEWARD_REV" homeward
    # A cache has to be inside the checkout, where Homeward reads whatever Git does not ignore.
    - echo '*' >.homeward/.gitignore
    - tmp=$(mktemp -d)
    - .ci/tools.sh "$tmp/tools"
    - export PATH="$PWD/.homeward/bin:$tmp/tools:$PATH"
  script:
    - status=0
    - homeward diff --base "$CI_MERGE_REQUEST_DIFF_BASE_SHA" -o markdown >"$tmp/report.md" || status=$?
    - test -s "$tmp/report.md" || echo '### The diff failed. See the log.' >"$tmp/report.md"
    - .ci/comment.sh gitlab "$tmp/report.md"
    - homeward validate
    - test "$status" -le 1 # 1 means that there are changes.
