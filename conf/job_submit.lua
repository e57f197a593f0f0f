-- Lets hetplan see a job before Slurm begins to preempt for it. See hetplan-setup(8).
-- `hetplan setup --lua` prints this file with the settings for your cluster.
--
-- If you have no job_submit.lua, put this file beside slurm.conf and set JobSubmitPlugins=lua.
-- Otherwise copy hetplan_head_start into yours, and call it from your slurm_job_submit, after
-- any code that changes a job's partition or QOS.

-- luacheck: globals slurm_job_submit slurm_job_modify, read globals slurm

---@alias JobDesc table<string, any>
---@alias PartList table<string, { flag_default: integer }>

--- Gives a job a begin time a few seconds ahead, unless it has a later one.
--- The note tells hetplan that it may lift this begin time, and which one the job asked for.
---@param job_desc JobDesc
---@param part_list PartList?
---@return nil
local function hetplan_head_start(job_desc, part_list)
  -- This must exceed hetplan's Interval plus the time that one poll takes.
  local seconds = 15
  -- The scope: "hetjobs" or "all", in these partitions. "" is every partition.
  local jobs = "hetjobs"
  local partitions = ""
  -- The partitions and the QOS whose jobs can preempt nobody.
  local skip_partitions = ""
  local skip_qos = ""
  -- A job other than a hetjob must have one of these QOS ("" is any), and each of these sizes.
  local only_qos = ""
  local min_nodes = 0
  local min_cpus = 0
  local min_gpus = 0

  -- `hetplan setup` asks with a job that is only tested, and hetplan's own jobs must not wait.
  local name = job_desc.name or ""
  if name == "hetplan-setup" then
    local settings = { seconds, jobs, partitions, skip_partitions, skip_qos, only_qos, min_nodes, min_cpus, min_gpus }
    slurm.log_user("{hetplan-head-start: %s}", table.concat(settings, "|"))
  end
  if name:find("^hetplan%-") then
    return
  end

  -- Only sbatch sets std_in. salloc and srun do not show -I10, so none of their jobs is delayed.
  local is_batch = job_desc.script ~= nil or job_desc.std_in ~= nil
  local is_hetjob = job_desc.het_job_offset ~= slurm.NO_VAL
  if not is_batch or job_desc.immediate ~= 0 or not (is_hetjob or jobs == "all") then
    return
  end

  --- Whether `list` has every one of `names`. Both have commas. Names that are not known give nil.
  ---@param list string
  ---@param names string?
  ---@return boolean?
  local function has_all(list, names)
    local found = nil
    for each in (names or ""):gmatch("[^,]+") do
      found = found ~= false and ("," .. list .. ","):find("," .. each .. ",", 1, true) ~= nil
    end
    return found
  end

  local partition, qos = job_desc.partition, job_desc.qos or job_desc.default_qos
  for each, record in pairs(not partition and part_list or {}) do
    partition = record.flag_default == 1 and each or partition
  end
  local is_outside = partitions ~= "" and has_all(partitions, partition) == false
  if is_outside or has_all(skip_partitions, partition) or has_all(skip_qos, qos and qos:lower()) then
    return
  end

  -- A size is taken as reached unless the request plainly shows that it is not.
  local tres = (job_desc.tres_per_job or "") .. (job_desc.tres_per_node or "")
  tres = tres .. (job_desc.tres_per_task or "") .. (job_desc.tres_per_socket or "")
  local has_gpus = tres:find("gpu") ~= nil
  local nodes = job_desc.min_nodes ~= slurm.NO_VAL and job_desc.min_nodes or math.huge
  local cpus = (has_gpus or job_desc.pn_min_cpus ~= 1 and job_desc.pn_min_cpus ~= slurm.NO_VAL16) and math.huge
  cpus = cpus or math.max(job_desc.min_cpus, job_desc.min_nodes ~= slurm.NO_VAL and nodes or 1)
  local is_small = nodes < min_nodes or cpus < min_cpus or (min_gpus > 0 and not has_gpus)
  if not is_hetjob and (is_small or (only_qos ~= "" and has_all(only_qos, qos and qos:lower()) == false)) then
    return
  end

  local own, begin = job_desc.begin_time or 0, os.time() + seconds
  if own < begin then
    local note = string.format("{hetplan-begin: %d %d}", begin, own)
    job_desc.admin_comment = job_desc.admin_comment and job_desc.admin_comment .. " " .. note or note
    job_desc.begin_time = begin
  end
end

---@param job_desc JobDesc
---@param part_list PartList
---@return integer
function slurm_job_submit(job_desc, part_list)
  hetplan_head_start(job_desc, part_list)
  return slurm.SUCCESS
end

---@return integer
function slurm_job_modify()
  return slurm.SUCCESS
end
