//! What the file server offers.

use pinch_runtime::functions;

functions! {
    /// Lists the environments.
    Volatile "fileserver.envs" fn envs(cx) -> Vec<String> {
        cx.files().environments()
    }

    /// Lists the files of an environment.
    Volatile "fileserver.file_list" fn file_list(cx, saltenv: String = "base".into()) -> Vec<String> {
        Ok(cx.files().list(&saltenv, "")?.files)
    }

    /// Lists the folders of an environment.
    Volatile "fileserver.dir_list" fn dir_list(cx, saltenv: String = "base".into()) -> Vec<String> {
        Ok(cx.files().list(&saltenv, "")?.folders)
    }

    /// Returns `True`. Files are served as they are on disk, so there is nothing to update.
    Volatile "fileserver.update" fn update(_cx) -> bool {
        Ok(true)
    }
}
