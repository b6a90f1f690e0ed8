//! Metadata reaches every output that can hold it.

use crate::*;
use tiff::encoder::{TiffEncoder, colortype};
use tiff::tags::Tag;
use undula::format::jp2::MetadataBox;

const KEYS: [u16; 8] = [1, 1, 0, 1, 3072, 0, 1, 32633];

/// Pixels of 10 × 20 metres, with the corner of pixel (1, 1) at (500,010, 3,999,980).
fn geo_jp2() -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    let mut encoder = TiffEncoder::new(&mut file).unwrap();
    let mut image = encoder.new_image::<colortype::Gray8>(1, 1).unwrap();
    let tags = image.encoder();
    tags.write_tag(Tag::ModelPixelScaleTag, &[10.0, 20.0, 0.0][..]).unwrap();
    tags.write_tag(Tag::ModelTiepointTag, &[1.0, 1.0, 0.0, 500_010.0, 3_999_980.0, 0.0][..]).unwrap();
    tags.write_tag(Tag::GeoKeyDirectoryTag, &KEYS[..]).unwrap();
    tags.write_tag(Tag::GeoAsciiParamsTag, "UTM 33N|").unwrap();
    image.write_data(&[0]).unwrap();
    uuid(MetadataBox::GEO_JP2, file.get_ref())
}

/// An orientation of 6, and an Exif directory with an ISO speed of 200.
const EXIF: &[u8] =
    b"MM\0*\0\0\0\x08\0\x02\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\x87\x69\0\x04\0\0\0\x01\0\0\0\x26\0\0\0\0\
    \0\x01\x88\x27\0\x03\0\0\0\x01\0\xC8\0\0\0\0\0\0";

fn rich_file() -> (Vec<u8>, Vec<u8>) {
    let (colr, profile) = icc(2, b"RGB ");
    let others = [
        boxed(b"xml ", "<é/>".as_bytes()),
        uuid(MetadataBox::XMP, b"<xmp/>"),
        uuid(MetadataBox::EXIF, EXIF),
        gml("<gml/>"),
    ];
    (jp2(&fixture("rgb.jhc"), &[colr, resolution()], &others), profile)
}

#[test]
fn png_carries_the_profile_the_resolution_exif_and_xml() {
    let (file, profile) = rich_file();
    let folder = Folder::with(&[("in", &file)]);
    folder.ok("decode in -o out.png");
    let info = folder.png("out.png").0;
    assert_eq!((info.icc_profile.as_deref(), info.exif_metadata.as_deref()), (Some(&profile[..]), Some(EXIF)));
    assert_eq!(info.pixel_dims.map(|pixels| (pixels.xppu, pixels.yppu)), Some((11811, 5900)));
    let texts: Vec<_> =
        info.utf8_text.iter().map(|one| format!("{} {}", one.keyword, one.get_text().unwrap())).collect();
    assert_eq!(texts, ["XML:com.adobe.xmp <xmp/>", "XML <é/>", "GMLJP2 <gml/>"]);
}

#[test]
fn tiff_carries_them_too() {
    let (file, profile) = rich_file();
    let folder = Folder::with(&[("in", &file)]);
    folder.ok("decode in -o out.tif");
    let tags = exif::Reader::new().read_raw(folder.read("out.tif")).unwrap();
    let value = |number| &tags.fields().find(|field| field.tag.number() == number).unwrap().value;
    assert!(matches!(value(34675), exif::Value::Undefined(bytes, _) if *bytes == profile));
    assert!(matches!(value(700), exif::Value::Byte(bytes) if bytes == b"<xmp/>"));
    assert!(matches!(value(270), exif::Value::Ascii(texts) if texts[0] == "<é/>\n<gml/>".as_bytes()));
    assert!(matches!(value(282), exif::Value::Rational(across) if across[0].to_f64() == 118.11));
    assert_eq!([296, 274, 0x8827].map(|number| value(number).get_uint(0)), [3, 6, 200].map(Some));
}

#[test]
fn what_is_no_longer_true_is_changed_or_left_out() {
    let folder = Folder::with(&[("in", &rich_file().0)]);
    assert!(folder.run("decode in -o out.png --reduce 1 --components 1").stderr.contains("GMLJP2"));
    let info = folder.png("out.png").0;
    assert!(info.icc_profile.is_none() && info.utf8_text.len() == 2);
    assert_eq!(info.pixel_dims.unwrap().yppu, 2950);
}

#[test]
fn geo_jp2_becomes_geotiff_and_follows_a_window() {
    let folder = Folder::with(&[("in", &jp2(&fixture("grey.j2k"), &[colr(17)], &[geo_jp2()]))]);
    let georeferencing = |options: &str| {
        folder.ok(&format!("decode in -o out.tif {options}"));
        let mut tiff = folder.tiff("out.tif");
        assert_eq!(tiff.get_tag_u16_vec(Tag::GeoKeyDirectoryTag).unwrap(), KEYS);
        assert_eq!(tiff.get_tag_ascii_string(Tag::GeoAsciiParamsTag).unwrap(), "UTM 33N|");
        [Tag::ModelPixelScaleTag, Tag::ModelTiepointTag].map(|tag| tiff.get_tag_f64_vec(tag).unwrap()).concat()
    };
    assert_eq!(georeferencing("--force"), [10.0, 20.0, 0.0, 1.0, 1.0, 0.0, 500_010.0, 3_999_980.0, 0.0]);
    // The first pixel that is left of this window is (4, 6).
    let window = georeferencing("--force --region 3,6,20,20 --reduce 1");
    assert_eq!(window, [20.0, 40.0, 0.0, 0.0, 0.0, 0.0, 500_040.0, 3_999_880.0, 0.0]);
    assert!(folder.run("decode in -o out.png").stderr.contains("GeoJP2"));
}

#[test]
fn info_shows_it_as_text_or_json() {
    let folder = Folder::with(&[("in", &rich_file().0), ("bare", &fixture("signed.j2k"))]);
    let text = String::from_utf8(folder.ok("info in")).unwrap();
    assert!(
        ["61 × 47", "u8 colour (3)", "ht, in blocks", "300.0 × 149.9", "GMLJP2"].iter().all(|word| text.contains(word)),
        "{text}"
    );
    let json = String::from_utf8(folder.ok("info --json in bare")).unwrap();
    let files: Vec<serde_json::Value> = json.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(files[0]["file"] == "in" && files[0]["icc_profile"]["bytes"] == 132 && files[0]["gml"][0] == "<gml/>");
    assert!(files[1]["width"] == 61 && files[1]["coder"] == "classic" && files[1]["components"][0]["signed"] == true);
}
