# Usage: work.sh SLOTS [PARENT...]. The system frees a lock when its holders die, so a kill leaves none.
slots=$1
shift
exec 8>"lock.$TASKER_RUN.$TASKER_TASK"
flock -n 8 || echo "$TASKER_TASK ran beside itself" >>faults
for slot in $(seq "$slots") $(seq "$slots") none; do
    [ "$slot" = none ] && echo "$TASKER_TASK passed the limit" >>faults && break
    exec 9>"slot.$slot"
    flock -n 9 && break
done
for parent; do
    [ -e "done.$TASKER_RUN.$parent" ] || echo "$TASKER_TASK ran before $parent" >>faults
done
echo $$ >"pid.$TASKER_TASK"
echo "$TASKER_TASK" >>begun
while [ -e "gate.$TASKER_TASK" ]; do sleep 0.05; done
[ -e "fail.$TASKER_RUN.$TASKER_TASK" ] && exit 1
touch "done.$TASKER_RUN.$TASKER_TASK"
