-- Lets hetplan see a hetjob before Slurm begins to preempt for it. See hetplan-run(8).
--
-- If you have no job_submit.lua, put this file beside slurm.conf and set JobSubmitPlugins=lua.
-- Otherwise copy hetplan_head_start into yours, and call it from your slurm_job_submit.

-- luacheck: globals slurm_job_submit slurm_job_modify, read globals slurm

--- Gives each component of a hetjob a begin time a few seconds ahead, unless it has a later one.
--- The note tells hetplan that it may lift this begin time, and which one the job asked for.
---@param job_desc { het_job_offset: integer, begin_time: integer, admin_comment: string? }
---@return nil
local function hetplan_head_start(job_desc)
  -- This must exceed hetplan's Interval plus the time that one poll takes.
  local seconds = 15
  local own, begin = job_desc.begin_time or 0, os.time() + seconds
  if job_desc.het_job_offset ~= slurm.NO_VAL and own < begin then
    local note = string.format("{hetplan-begin: %d %d}", begin, own)
    job_desc.admin_comment = job_desc.admin_comment and job_desc.admin_comment .. " " .. note or note
    job_desc.begin_time = begin
  end
end

---@param job_desc { het_job_offset: integer, begin_time: integer, admin_comment: string? }
---@return integer
function slurm_job_submit(job_desc)
  hetplan_head_start(job_desc)
  return slurm.SUCCESS
end

---@return integer
function slurm_job_modify()
  return slurm.SUCCESS
end
