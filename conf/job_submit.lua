-- Lets hetplan see a hetjob before Slurm begins to preempt for it. See hetplan-run(8).
--
-- If you have no job_submit.lua, put this file beside slurm.conf and set JobSubmitPlugins=lua.
-- Otherwise copy hetplan_head_start into yours, and call it from your slurm_job_submit.

-- luacheck: globals slurm_job_submit slurm_job_modify, read globals slurm

--- Gives each component of a hetjob a begin time a few seconds ahead, unless it has a later one.
---@param job_desc { het_job_offset: integer, begin_time: integer }
---@return nil
local function hetplan_head_start(job_desc)
  -- This must exceed hetplan's Interval plus the time that one poll takes, and be at most 30.
  local seconds = 15
  if job_desc.het_job_offset ~= slurm.NO_VAL then
    job_desc.begin_time = math.max(job_desc.begin_time or 0, os.time() + seconds)
  end
end

---@param job_desc { het_job_offset: integer, begin_time: integer }
---@return integer
function slurm_job_submit(job_desc)
  hetplan_head_start(job_desc)
  return slurm.SUCCESS
end

---@return integer
function slurm_job_modify()
  return slurm.SUCCESS
end
