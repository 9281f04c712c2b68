# Google Workflows runs this, once deployed as a schedule's run and once as its watch.
# schedules.py fills the variable SCHEDULE. Whatever is raised here becomes an alert's text.

main:
  params: [args]
  steps:
    - read_schedule:
        assign:
          - schedule: ${json.decode(text.encode(sys.get_env("SCHEDULE")))}
    - choose_task:
        switch:
          - condition: ${schedule.task == "watch"}
            steps:
              - start_watch:
                  call: watch
                  args: {schedule: "${schedule}"}
                  result: verdict
              - end_watch:
                  return: ${verdict}
    - find_turn:
        call: turn_at
        args:
          schedule: ${schedule}
          moment: ${sys.now()}
        result: turn
    - start_run:
        call: run
        args:
          schedule: ${schedule}
          # `job.batches start` gives both.
          id: ${schedule.workflow + "-" + default(map.get(args, "stamp"), turn.stamp)}
          day: ${default(map.get(args, "day"), turn.day)}
        result: outcome
    - end_run:
        return: ${outcome}

# The time that a firing was meant for, which Cloud Scheduler does not pass on. It names the batch,
# so that a firing which is late or repeated finds the same one.
turn_at:
  params: [schedule, moment]
  steps:
    - go_back_to_a_listed_minute:
        assign:
          - second: ${int(moment) + 10} # in case this clock is behind the Scheduler's
          - local: ${time.format(second, schedule.time_zone)}
          - start: ${second - second % 60 - 60 * schedule.minutes_late[text.substring(local, 14, 16)]}
          - meant: ${time.format(start, schedule.time_zone)}
          - midnight: ${int(time.parse(text.substring(meant, 0, 10) + "T00:00:00.000000Z"))}
          - on_weekday: ${((midnight // 86400 + 4) % 7) in schedule.weekdays} # 1970 began on a Thursday
          - in_month: ${text.substring(meant, 5, 7) in schedule.months}
          - on_day: ${text.substring(meant, 8, 10) in schedule.days}
          - in_hour: ${text.substring(meant, 11, 13) in schedule.hours}
          - is_due: ${on_weekday and in_month and on_day and in_hour}
    - keep_if_due:
        switch:
          - condition: ${is_due}
            assign:
              - local: ${meant}
    - give_turn:
        return:
          is_due: ${is_due}
          start: ${start}
          day: ${text.substring(local, 0, 10)}
          clock: ${text.substring(local, 11, 16)}
          stamp: '${text.replace_all(text.replace_all_regex(text.substring(local, 0, 16), "[-:]", ""), "T", "-")}'

run:
  params: [schedule, id, day]
  steps:
    - list_earlier:
        call: newest_batches
        args:
          schedule: ${schedule}
          filter: ${schedule.filter}
        result: earlier
    - assume_none_is_going:
        assign:
          - going: ""
          - exists: false
    - look_at_earlier:
        for:
          value: other
          in: ${earlier}
          steps:
            - sort_earlier:
                switch:
                  - condition: ${text.replace_all_regex(other.name, ".*/", "") == id}
                    assign:
                      - exists: true
                  - condition: ${not(other.state in ["SUCCEEDED", "FAILED", "CANCELLED"])}
                    assign:
                      - going: ${text.replace_all_regex(other.name, ".*/", "")}
    - decide:
        switch:
          - condition: ${exists}
            next: follow_batch
          - condition: ${going != ""}
            return:
              state: YIELDED
              message: ${id + " was not started, because " + going + " is still going."}
    - create_batch:
        call: create
        args:
          schedule: ${schedule}
          id: ${id}
          day: ${day}
    - follow_batch:
        call: follow
        args:
          schedule: ${schedule}
          id: ${id}
        result: ended
    - end_if_succeeded:
        switch:
          - condition: ${ended.state == "SUCCEEDED"}
            return:
              state: SUCCEEDED
              message: ${id}
    - assume_no_brief:
        assign:
          - brief:
              tables: ${ended.labels.pipeline}
              cause: ""
    # A driver that never started leaves none, and the failure must be told all the same.
    - read_brief:
        try:
          steps:
            - download_brief:
                call: download
                args:
                  objects: ${schedule.staging_objects}
                  name: ${schedule.summaries + "/" + id + ".brief.json"}
                result: stored
            - take_brief:
                assign:
                  - brief: ${stored}
        except:
          as: unread
          steps:
            - go_on_without_brief:
                next: word_cause
    - word_cause:
        assign:
          - cause: ${default(map.get(ended, "stateMessage"), "Dataproc gives none.")}
          - link: ${schedule.console + "/" + id + "/monitoring?project=" + schedule.project}
    - prefer_the_drivers_words:
        switch:
          - condition: ${brief.cause != ""}
            assign:
              - cause: ${brief.cause}
    - fail:
        raise: '${id + " ended as " + ended.state + ". See " + link + " . Tables: " + brief.tables + ". Cause: " + cause}'

create:
  params: [schedule, id, day]
  steps:
    - find_release:
        call: call_google
        args:
          method: GET
          url: ${schedule.code_objects}
          query:
            prefix: ${schedule.releases + "/"}
            maxResults: "1" # their names put the newest first
        result: listing
    - require_release:
        switch:
          - condition: ${not("items" in listing)}
            raise: ${"The schedule " + schedule.name + " has no release. " + schedule.how_to_release}
    - read_release:
        call: download
        args:
          objects: ${schedule.code_objects}
          name: ${listing["items"][0].name}
        result: release
    - require_own_batch:
        switch:
          - condition: ${release.format != 1}
            raise: The release has a newer format than this workflow reads. Run `npx cdktf deploy`.
          - condition: ${not(schedule.name in release.schedules)}
            raise: ${"The schedule " + schedule.name + " is newer than the release. " + schedule.how_to_release}
    - add_what_belongs_to_this_run:
        assign:
          - batch: ${release.schedules[schedule.name].batch}
          - release: null
          - summary: ${"gs://" + schedule.staging_bucket + "/" + schedule.summaries + "/" + id}
          - arguments: ${list.concat(batch.pysparkBatch.args, "--date=" + day)}
          - arguments: ${list.concat(arguments, "--report-to=" + summary + ".json")}
          - batch.pysparkBatch.args: ${list.concat(arguments, "--brief-to=" + summary + ".brief.json")}
          - batch.labels.schedule: ${schedule.name}
          - batch.labels.day: ${day}
    - post_batch:
        call: call_google
        args:
          method: POST
          url: ${schedule.dataproc + schedule.batches}
          query: {batchId: "${id}"}
          body: ${batch}

follow:
  params: [schedule, id]
  steps:
    - begin_with_short_pauses:
        assign:
          - pause: 20
    - poll:
        call: call_google
        args:
          method: GET
          url: ${schedule.dataproc + schedule.batches + "/" + id}
          query: {fields: "state,stateMessage,labels"}
        result: batch
    - judge_state:
        switch:
          - condition: ${batch.state in ["SUCCEEDED", "FAILED", "CANCELLED"]}
            return: ${batch}
          # An execution has 100,000 steps, and a batch may run for 14 days.
          - condition: ${pause < 300}
            assign:
              - pause: ${pause + 10}
    - wait:
        call: sys.sleep
        args: {seconds: "${pause}"}
        next: poll

# Fired every hour, by a job of its own: it also notices a run that was never started.
watch:
  params: [schedule]
  steps:
    - find_past_turn:
        call: turn_at
        args:
          schedule: ${schedule}
          moment: ${sys.now() - 3600 * schedule.deadline_hours}
        result: turn
    - end_unless_due:
        switch:
          - condition: ${not(turn.is_due) or turn.start < time.parse(sys.get_env("ACTIVE_SINCE"))}
            return: No run was due.
    # A later run makes up for it only if it has the same day: another day's may read other files.
    - list_succeeded:
        call: newest_batches
        args:
          schedule: ${schedule}
          filter: ${schedule.filter + text.replace_all(schedule.succeeded_on, "DAY", turn.day)}
        result: succeeded
    - look_at_succeeded:
        for:
          value: batch
          in: ${succeeded}
          steps:
            - time_batch:
                assign:
                  - created: ${time.parse(text.substring(batch.createTime, 0, 19) + ".000000Z")}
            - end_if_made_up:
                switch:
                  - condition: ${created >= turn.start - 60}
                    return: The run succeeded.
    - word_lateness:
        assign:
          - due: ${turn.day + " " + turn.clock + " " + schedule.time_zone}
          - link: ${schedule.executions + "?project=" + schedule.project}
    - report_lateness:
        raise: ${"The run of " + schedule.name + " that was due at " + due + " has not succeeded. See " + link + " ."}

newest_batches:
  params: [schedule, filter]
  steps:
    - list_batches:
        call: call_google
        args:
          method: GET
          url: ${schedule.dataproc + schedule.batches}
          query:
            filter: ${filter}
            orderBy: create_time desc
            pageSize: "50"
            fields: batches(name,state,createTime) # all variables share 512 KB
        result: listing
    - give_batches:
        return: ${default(map.get(listing, "batches"), [])}

download:
  params: [objects, name]
  steps:
    - get_object:
        call: call_google
        args:
          method: GET
          url: ${objects + "/" + text.replace_all(name, "/", "%2F")}
          query: {alt: media}
        result: content
    - decode_object:
        return: ${json.decode(content)}

call_google:
  params: [method, url, query, body: null]
  steps:
    - send:
        try:
          steps:
            - choose_method:
                switch:
                  - condition: ${method == "POST"}
                    next: send_post
            - send_get:
                call: http.get
                args: {url: "${url}", query: "${query}", auth: {type: OAuth2}, timeout: 60}
                result: reply
                next: give_body
            - send_post:
                call: http.post
                args: {url: "${url}", query: "${query}", auth: {type: OAuth2}, timeout: 60, body: "${body}"}
                result: reply
            - give_body:
                return: ${reply.body}
        retry:
          predicate: ${is_transient} # the default one gives up on a 500, and after 8 seconds
          max_retries: 10
          backoff: {initial_delay: 2, max_delay: 60, multiplier: 2}
        except:
          as: error
          steps:
            - accept_existing_batch:
                switch:
                  # It was made by an attempt whose reply was lost, or by a repeated firing.
                  - condition: ${method == "POST" and map.get(error, "code") == 409}
                    return: exists
            - give_up:
                raise: '${method + " " + url + " failed: " + default(map.get(error, ["body", "error", "message"]), error.message)}'

is_transient:
  params: [e]
  steps:
    - judge_error:
        return: ${not("HttpError" in e.tags) or map.get(e, "code") in [429, 500, 502, 503, 504]}
