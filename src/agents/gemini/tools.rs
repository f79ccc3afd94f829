//! What each of Gemini CLI's tools can do to files.

use crate::agents::tools::Tools;

pub const TOOLS: Tools = Tools {
    reading: &[
        "activate_skill",
        "ask_user",
        "complete_task",
        "enter_plan_mode",
        "exit_plan_mode",
        "get_internal_docs",
        "glob",
        "google_web_search",
        "grep_search",
        "invoke_agent",
        "list_directory",
        "list_mcp_resources",
        "read_file",
        "read_many_files",
        "read_mcp_resource",
        "search_file_content",
        "update_topic",
        "web_fetch",
        "write_todos",
    ],
    editing: &["replace", "write_file"],
    path: &["file_path", "absolute_path"],
    subject: &["pattern", "query", "dir_path", "prompt"],
    background: "is_background",
};
