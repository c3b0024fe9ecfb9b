#!/usr/bin/env bash
# Posts a report on the pull or merge request, or updates the comment that an earlier run posted.
#
#   comment.sh github|gitlab REPORT.md
#
# It needs curl and jq, TOKEN, and COMMENTS_URL: the API's list of the request's comments. AUTHOR is the account that
# TOKEN belongs to, so that a comment in which someone quotes the report is never edited.
set -euo pipefail

forge=$1 report=$2
marker='<!-- homeward -->'

api() {
  # The token goes in by a file descriptor, since other processes can read a command's arguments.
  curl --silent --show-error --fail-with-body --max-time 60 --header 'Content-Type: application/json' \
    --header @<(printf 'Authorization: Bearer %s\n' "$TOKEN") "$@"
}

for ((page = 1; ; page++)); do
  comments=$(api "$COMMENTS_URL?per_page=100&page=$page")
  id=$(jq --raw-output --arg marker "$marker" --arg author "$AUTHOR" \
    'map(select((.user.login // .author.username) == $author and (.body | startswith($marker))))[0].id // empty' \
    <<<"$comments")
  if [[ -n $id || $(jq length <<<"$comments") -lt 100 ]]; then break; fi
done

case $forge,$id in
  *,) request=(--request POST "$COMMENTS_URL") ;;
  github,*) request=(--request PATCH "${COMMENTS_URL%/issues/*}/issues/comments/$id") ;;
  *) request=(--request PUT "$COMMENTS_URL/$id") ;;
esac
jq --null-input --arg marker "$marker" --rawfile report "$report" '{body: ($marker + "\n" + $report)}' |
  api --data-binary @- "${request[@]}" >/dev/null
