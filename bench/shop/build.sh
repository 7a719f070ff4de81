# One invocation feeds both channels: dbt-ol sends its events to one namespace, and its artifacts go to the other.
. "$AIRFLOW_HOME/settings.sh"
cd "$AIRFLOW_HOME/dbt" || exit
rm -f target/run_results.json
dbt-ol --consume-structured-logs build
status=$?
curl --silent --show-error --fail-with-body -H "Authorization: Bearer $OPENLINEAGE_API_KEY" \
  -F files=@target/run_results.json -F files=@target/manifest.json "$OPENLINEAGE_URL/api/v1/imports/"
exit $status
