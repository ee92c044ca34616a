//! Finds debug info that is kept outside the binary.

use super::Image;
use emberline_shared::text::hex;
use object::Object;

pub fn find(_path: &str, image: &Image) -> Option<Image> {
    if image.object()?.section_by_name(".debug_info").is_some() {
        return None;
    }
    let id = hex(image.build_id.as_ref()?);
    let path = format!("/usr/lib/debug/.build-id/{}/{}.debug", id.get(..2)?, &id[2..]);
    Image::open(path.as_ref()).filter(|found| found.build_id == image.build_id)
}
